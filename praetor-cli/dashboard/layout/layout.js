// Lays the graph out, in a worker, so that the page answers meanwhile.
//
// dagre alone would draw 500 siblings as one endless column. So siblings become one block first,
// dagre lays each connected part out, and the parts are packed in rows.

/** This many tasks with the same parents and children become one block. */
const CROWD = 8;
const GAP = 12;
const RANK_GAP = 56;
const PART_GAP = 36;

/** Past this many blocks, dagre's best ranking takes many seconds. */
const FEW = 150;

/** dagre's work grows with each column that a line crosses. Past so many crossings, lines go direct. */
const CROSSINGS = 1500;

/** @typedef {Size & {tasks: number[], columns: number, parents: Set<Block>, children: Set<Block>}} Block */

/** @param {MessageEvent<Shape>} message */
onmessage = ({ data }) => {
  const arrange = (/** @type {number} */ ofBlocks) => packInRows(connected(blocksOf(data, ofBlocks)).map((blocks) => layOut(blocks, data.card)), data.aspect);
  const first = arrange(data.aspect);
  // Many blocks in one column make the graph too tall. Flatter blocks fill the window.
  const tallness = (data.aspect * first.height) / first.width;
  postMessage(first.frames.length > 1 && tallness > 2 ? arrange(data.aspect * tallness * 1.5) : first);
};

/** @param {Shape} shape @param {number} aspect That of each block. */
function blocksOf({ parents, card }, aspect) {
  const children = parents.map(() => /** @type {number[]} */ ([]));
  parents.forEach((own, task) => own.forEach((parent) => children[parent]?.push(task)));
  /** @type {Map<string, number[]>} */
  const alike = new Map();
  parents.forEach((own, task) => {
    const key = `${own.toSorted((a, b) => a - b)}/${children[task]}`;
    alike.get(key)?.push(task) ?? alike.set(key, [task]);
  });
  const groups = [...alike.values()].flatMap((tasks) => (tasks.length < CROWD ? tasks.map((it) => [it]) : [tasks]));
  const [across, down] = [card.width + GAP, card.height + GAP];
  /** @type {Block[]} */
  const blocks = groups.map((tasks) => {
    const rows = Math.ceil(tasks.length / Math.max(1, Math.floor(Math.sqrt((tasks.length * aspect * down) / across))));
    const columns = Math.ceil(tasks.length / rows);
    const size = { width: columns * across + GAP, height: rows * down + GAP };
    return { tasks, columns, ...(tasks.length > 1 ? size : card), parents: new Set(), children: new Set() };
  });
  const blockOf = new Map(blocks.flatMap((block) => block.tasks.map((task) => [task, block])));
  for (const [task, block] of blockOf) {
    for (const parent of (parents[task] ?? []).flatMap((it) => blockOf.get(it) ?? [])) {
      block.parents.add(parent);
      parent.children.add(block);
    }
  }
  return blocks;
}

/** @param {Block[]} blocks */
function connected(blocks) {
  const left = new Set(blocks);
  const parts = [];
  for (const first of left) {
    const part = new Set([first]);
    for (const block of part) {
      left.delete(block);
      for (const other of [...block.parents, ...block.children]) part.add(other);
    }
    parts.push([...part]);
  }
  return parts;
}

/**
 * The lines that dagre gets, each with the least number of columns between its ends.
 * @param {Block[]} blocks
 * @param {{from: Block, to: Block}[]} pairs
 */
function routed(blocks, pairs) {
  // A map's loop also visits what is added meanwhile: each block, once its parents have a column.
  const columns = new Map(blocks.filter((block) => !block.parents.size).map((block) => [block, 0]));
  const unplaced = new Map(blocks.map((block) => [block, block.parents.size]));
  for (const [block, column] of columns) {
    for (const child of block.children) {
      unplaced.set(child, (unplaced.get(child) ?? 0) - 1);
      if (!unplaced.get(child)) columns.set(child, column + 1);
    }
  }
  const all = pairs.map(({ from, to }) => ({ from, to, minlen: (columns.get(to) ?? 1) - (columns.get(from) ?? 0) }));
  let room = CROSSINGS;
  const kept = all.toSorted((a, b) => a.minlen - b.minlen).filter(({ minlen }) => (room -= minlen - 1) >= 0);
  // With lines left out, the columns are fixed, or one of those might point backwards.
  return room < 0 ? kept : all.map((line) => ({ ...line, minlen: 1 }));
}

/** @typedef {Omit<Layout, "places"> & {places: [number, Point][]}} Part */

/**
 * @param {Block[]} blocks
 * @param {Size} card
 * @returns {Part}
 */
function layOut(blocks, card) {
  const graph = new dagre.graphlib.Graph();
  const ranker = blocks.length > FEW ? "tight-tree" : "network-simplex";
  graph.setGraph({ rankdir: "LR", ranker, nodesep: GAP + 4, edgesep: 6, ranksep: RANK_GAP });
  const name = (/** @type {Block} */ block) => `t${block.tasks[0]}`;
  const pairs = blocks.flatMap((to) => [...to.parents].map((from) => ({ from, to })));
  for (const block of blocks) graph.setNode(name(block), { width: block.width, height: block.height });
  for (const { from, to, minlen } of routed(blocks, pairs)) graph.setEdge(name(from), name(to), { minlen });
  dagre.layout(graph);

  /** @type {(block: Block) => Box} */
  const boxOf = (block) => {
    const { x, y, width, height } = graph.node(name(block));
    return { x: x - width / 2, y: y - height / 2, width, height };
  };
  const places = blocks.flatMap((block) => {
    const [box, margin] = [boxOf(block), block.tasks.length > 1 ? GAP : 0];
    return block.tasks.map((task, n) => {
      const x = box.x + margin + (n % block.columns) * (card.width + GAP);
      const y = box.y + margin + Math.floor(n / block.columns) * (card.height + GAP);
      return /** @type {[number, Point]} */ ([task, { x, y }]);
    });
  });
  const lines = pairs.map(({ from, to }) => {
    const [start, end] = [boxOf(from), boxOf(to)];
    /** @type {Point[]} */
    const route = graph.edge(name(from), name(to))?.points.slice(1, -1) ?? [];
    // Every second point is in a column of cards, which the line must cross level.
    const level = route.filter((_, n) => n % 2).flatMap(({ x, y }) => [-1, 1].map((side) => ({ x: x + (side * card.width) / 2, y })));
    const [first, last] = [{ x: start.x + start.width, y: start.y + start.height / 2 }, { x: end.x, y: end.y + end.height / 2 }];
    return { from: from.tasks, to: to.tasks, points: [first, ...level, last] };
  });
  const { width, height } = graph.graph();
  return { width, height, places, lines, frames: blocks.filter((block) => block.tasks.length > 1).map(boxOf) };
}

/**
 * Puts parts side by side in rows, the largest first, so that the whole has about the window's shape.
 * @param {Part[]} parts
 * @param {number} aspect
 */
function packInRows(parts, aspect) {
  const area = parts.reduce((sum, part) => sum + (part.width + PART_GAP) * (part.height + PART_GAP), 0);
  const room = Math.max(Math.sqrt(area * aspect), ...parts.map((part) => part.width));
  /** @type {Layout} */
  const whole = { width: 0, height: 0, places: [], frames: [], lines: [] };
  let [left, top] = [0, 0];
  for (const part of parts.toSorted((a, b) => b.height - a.height || b.width - a.width)) {
    if (left + part.width > room) [left, top] = [0, whole.height + PART_GAP];
    /** @type {<T extends Point>(point: T) => T} */
    const moved = (point) => ({ ...point, x: point.x + left, y: point.y + top });
    for (const [task, place] of part.places) whole.places[task] = moved(place);
    for (const line of part.lines) whole.lines.push({ ...line, points: line.points.map(moved) });
    whole.frames.push(...part.frames.map(moved));
    whole.width = Math.max(whole.width, left + part.width);
    whole.height = Math.max(whole.height, top + part.height);
    left += part.width + PART_GAP;
  }
  return whole;
}
