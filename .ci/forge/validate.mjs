// Checks recorded exchanges against GitHub's descriptions of its API. It is stricter than they are:
// a field or a parameter that they do not name is an error, since GitHub would ignore it.
// Usage: node validate.mjs FOLDER, next to api.github.com.json.

import { readFileSync, readdirSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { Ajv } from "ajv";
import { buildClientSchema, executeSync, parse, validate } from "graphql";

/**
 * @typedef {object} Exchange
 * @property {string} method
 * @property {string} path
 * @property {string} query
 * @property {Record<string, string>} headers
 * @property {any} body
 * @property {{status: number, body: any} | null} answer Null if it is not meant to be valid.
 */

/** @type {(path: string) => any} */
const readJson = (path) => JSON.parse(readFileSync(new URL(path, import.meta.url), "utf8"));
const rest = readJson("api.github.com.json");
const graph = buildClientSchema(readJson("node_modules/@octokit/graphql-schema/schema.json"));
const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false });

/** @type {(node: any) => any} */
const resolve = (node) =>
  node?.$ref ? node.$ref.split("/").slice(1).reduce((/** @type {any} */ at, /** @type {string} */ key) => at[key], rest) : node;

/**
 * OpenAPI's schema as JSON Schema, with objects closed. An answer may leave out any field.
 * @type {(node: any, isAnswer: boolean) => any}
 */
function strict(node, isAnswer) {
  const { nullable, properties, items, required, allOf, oneOf, anyOf, type, enum: values, ...limits } = resolve(node);
  const inner = (/** @type {any} */ part) => strict(part, isAnswer);
  const { minLength, maxLength, minimum, maximum, pattern } = limits;
  /** @type {any} */
  const schema = { type, enum: values, minLength, maxLength, minimum, maximum, pattern, items: items && inner(items) };
  const fields = Object.entries(Object.assign({}, properties, ...(allOf ?? []).map((/** @type {any} */ part) => resolve(part).properties)));
  if (fields.length > 0) {
    schema.properties = Object.fromEntries(fields.map(([name, field]) => [name, inner(field)]));
    schema.additionalProperties = false;
  }
  schema.required = isAnswer ? undefined : required;
  schema.anyOf = (oneOf ?? anyOf)?.map(inner);
  return nullable ? { anyOf: [{ type: "null" }, schema] } : schema;
}

/** @type {Map<any, import("ajv").ValidateFunction>} */
const compiled = new Map();

/** @type {(what: string, schema: any, value: unknown) => string[]} */
function check(what, schema, value) {
  const fits = compiled.get(schema) ?? ajv.compile(strict(schema, what === "answer"));
  compiled.set(schema, fits);
  if (fits(value)) return [];
  return (fits.errors ?? []).map((error) => `${what}${error.instancePath} ${error.message} ${JSON.stringify(error.params)}`);
}

/** @type {Set<string>} */
const operations = new Set();

/** @type {(exchange: Exchange) => string[]} */
function checkRest({ method, path, query, body, answer }) {
  const parts = path.replace(/^\/api\/v3/, "").split("/");
  const fits = (/** @type {string[]} */ template) =>
    template.length === parts.length && template.every((part, at) => part.startsWith("{") || part === parts[at]);
  const template = Object.keys(rest.paths).find((key) => fits(key.split("/")) && rest.paths[key][method.toLowerCase()]);
  if (!template) return ["there is no such operation"];
  const operation = rest.paths[template][method.toLowerCase()];
  operations.add(operation.operationId);

  const problems = operation.deprecated ? ["the operation is deprecated"] : [];
  /** @type {any[]} */
  const parameters = (operation.parameters ?? []).map(resolve);
  const given = [
    ...[...new URLSearchParams(query)].map(([name, value]) => ["query", name, value]),
    ...template.split("/").flatMap((part, at) => (part.startsWith("{") ? [["path", part.slice(1, -1), parts[at]]] : [])),
  ];
  for (const [place, name, value] of given) {
    const schema = parameters.find((known) => known.in === place && known.name === name)?.schema;
    if (!schema) problems.push(`there is no parameter ${name}`);
    else problems.push(...check(name, schema, schema.type === "integer" ? Number(value) : value));
  }
  for (const { name } of parameters.filter((known) => known.required)) {
    if (!given.some(([, set]) => set === name)) problems.push(`the parameter ${name} is missing`);
  }
  const takes = operation.requestBody?.content["application/json"].schema;
  if (takes) problems.push(...check("body", takes, body));
  else if (body !== null) problems.push("it takes no body");
  if (answer) {
    const gives = resolve(operation.responses[answer.status])?.content?.["application/json"].schema;
    problems.push(...(gives ? check("answer", gives, answer.body) : [`it never answers ${answer.status}`]));
  }
  return problems;
}

/** @type {(exchange: Exchange) => string[]} */
function checkGraphql({ body: { query, variables }, answer }) {
  const document = parse(query);
  const invalid = validate(graph, document).map(String);
  if (invalid.length > 0) return invalid;
  operations.add(query);
  const problems = Object.keys(variables).filter((name) => !query.includes(`$${name}:`)).map((name) => `there is no variable ${name}`);
  // Running the document on the scripted answer checks the variables, and must give that answer.
  const { data, errors = [] } = executeSync({
    schema: graph,
    document,
    variableValues: variables,
    rootValue: answer?.body.data,
    typeResolver: (value) => value.__typename ?? "PullRequestReviewThread",
  });
  problems.push(...errors.filter((error) => answer || !error.path).map(String));
  if (answer && !isDeepStrictEqual(JSON.parse(JSON.stringify(data ?? null)), answer.body.data)) {
    problems.push("the answer does not have the fields that were asked for");
  }
  return problems;
}

/** @type {(exchange: Exchange) => string[]} */
function problemsOf(exchange) {
  const problems = exchange.path === "/api/graphql" ? checkGraphql(exchange) : checkRest(exchange);
  if (exchange.headers["x-github-api-version"] !== "2022-11-28") problems.push("it does not pin the API's version");
  if (!exchange.headers["user-agent"]) problems.push("it has no User-Agent");
  return problems;
}

const folder = process.argv[2];
/** @type {Exchange[]} */
const exchanges = readdirSync(folder)
  .flatMap((file) => readFileSync(`${folder}/${file}`, "utf8").split("\n"))
  .filter((line) => line !== "")
  .map((line) => JSON.parse(line));
const problems = new Set(exchanges.flatMap((it) => problemsOf(it).map((problem) => `${it.method} ${it.path}: ${problem}`)));
console.log(`${exchanges.length} requests to ${operations.size} operations, ${problems.size} problems`);

// The checks must be able to fail: each of these slips, made in the records, has to be found.
for (const [right, wrong] of [
  ['"description":', '"descripton":'],
  ["per_page=", "perpage="],
  ["filter=latest", "filter=last"],
  ["/check-runs", "/checkruns"],
  ["expectedHeadOid", "expectedHead"],
  ['"method":"SQUASH"', '"method":"squash"'],
  ['"after":"c1"', '"afer":"c1"'],
  ['"mergeable_state":', '"merge_state":'],
]) {
  const slips = exchanges.map((it) => JSON.stringify(it)).filter((text) => text.includes(right));
  const missed = slips.filter((text) => problemsOf(JSON.parse(text.replaceAll(right, wrong))).length === 0);
  if (slips.length === 0 || missed.length > 0) problems.add(`${wrong} in place of ${right} was not found`);
}
for (const problem of problems) console.error(problem);
process.exitCode = problems.size > 0 ? 1 : 0;
