//! Finds a file's tests, the groups and helpers around them, and the markers that each of them has.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::code::{Code, Language, Statement, is_word};
use super::markers::{self, Skip};

/// Functions that a framework runs before each test around them.
const SET_UP: &[&str] = &[
    "setup",
    "setupclass",
    "setupmodule",
    "setupmethod",
    "setupfunction",
    "setuptest",
    "testmain",
];

/// How many marked cases of a file are compared. It keeps the time linear for any input.
const MAX_CASES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// The file, a class, a module or a `describe`. Its markers apply to all that it holds.
    Group,
    Test,
    /// Any other function, or a variable. Its markers apply to whatever names it.
    Helper,
    /// A function whose markers belong to the group around it.
    SetUp,
}

pub(super) struct Block {
    pub(super) kind: Kind,
    pub(super) name: String,
    /// The index of the block around it, which comes before it. The file is its own parent.
    pub(super) parent: usize,
    /// By its own markers alone.
    pub(super) skip: Skip,
    /// Whether it has `.only`.
    pub(super) is_focused: bool,
    /// The statements in which it may name a helper.
    uses: Vec<Range<usize>>,
    body: DefaultHasher,
}

impl Block {
    fn new(kind: Kind, name: String, parent: usize) -> Self {
        let (skip, uses, body) = Default::default();
        Self { kind, name, parent, skip, is_focused: false, uses, body }
    }

    /// The same for two tests whose bodies differ only in their markers.
    pub(super) fn body(&self) -> u64 {
        self.body.finish()
    }
}

pub(super) struct Outline<'a> {
    pub(super) code: Code<'a>,
    /// The file itself comes first.
    pub(super) blocks: Vec<Block>,
    /// The values of each `pytest.param` that has a marker.
    pub(super) marked_cases: Vec<String>,
}

/// A block whose end has not come yet.
struct Open {
    /// The block that gets the markers found in it.
    owner: usize,
    kind: Kind,
    head: Statement,
}

impl<'a> Outline<'a> {
    pub(super) fn new(text: &'a str, language: Language) -> Self {
        let file = Block::new(Kind::Group, String::new(), 0);
        let code = Code::new(text, language);
        let mut outline = Self { code, blocks: vec![file], marked_cases: Vec::new() };
        let (mut open, mut attributes) = (Vec::<Open>::new(), Vec::new());
        // The statements that the current one is indented under.
        let mut above = Vec::<(usize, Range<usize>)>::new();
        for statement in outline.code.statements() {
            if statement.is_attribute {
                attributes.push(statement.span);
                continue;
            }
            while open.pop_if(|block| outline.ends(block, &statement, &attributes)).is_some() {}
            while above.pop_if(|(indent, _)| *indent >= statement.indent).is_some() {}
            let (span, indent) = (statement.span.clone(), statement.indent);
            let (around, kind) = open.last().map_or((0, Kind::Group), |it| (it.owner, it.kind));
            let guard = (above.last().zip(open.last()))
                .filter(|((_, guard), block)| guard.start > block.head.span.start)
                .map(|((_, guard), _)| guard.clone());
            let head = outline.head(&span, &attributes, kind);
            let owner = match &head {
                Some((Kind::SetUp, _)) | None => around,
                Some((kind, name)) => {
                    outline.blocks.push(Block::new(*kind, name.clone(), around));
                    outline.blocks.len() - 1
                }
            };
            let is_outside = head.is_none() && kind == Kind::Group;
            for attribute in attributes.drain(..) {
                // The attribute of a field or an import says nothing about the group.
                if !is_outside {
                    outline.mark(owner, attribute.clone(), true, None);
                    outline.blocks[owner].uses.push(attribute);
                }
            }
            let guard = guard.or(above.last().filter(|_| open.is_empty()).map(|it| it.1.clone()));
            let is_marked =
                outline.mark(owner, span.clone(), false, guard.filter(|_| head.is_none()));
            if head.is_none() && !is_marked {
                outline.code.squeezed(span.clone()).hash(&mut outline.blocks[owner].body);
            }
            if !is_outside || outline.code.bare(span.clone()).starts_with("pytestmark") {
                outline.blocks[owner].uses.push(span.clone());
            }
            open.extend(head.map(|(kind, _)| Open { owner, kind, head: statement }));
            above.push((indent, span));
        }
        outline
    }

    /// The words in a block that may be a helper's name.
    pub(super) fn words(&self, block: &'a Block) -> impl Iterator<Item = &str> {
        let statements = block.uses.iter().map(|span| self.code.bare(span.clone()));
        statements.flat_map(|text| text.split(|c| !is_word(c)))
    }

    fn ends(&self, block: &Open, next: &Statement, attributes: &[Range<usize>]) -> bool {
        if next.indent > block.head.indent {
            return false;
        }
        let (head, text) =
            (self.code.bare(block.head.span.clone()), self.code.bare(next.span.clone()));
        let continues_head = text.starts_with('{') || text.starts_with(')') && text.ends_with('{');
        let is_unindented_body = head.ends_with('{')
            && !text.starts_with('}')
            && self
                .head(&next.span, attributes, Kind::Group)
                .is_none_or(|(kind, _)| kind == Kind::Helper);
        !(continues_head || is_unindented_body)
    }

    /// Gives a block the markers of a statement that runs only under `guard`. Returns whether it has any.
    fn mark(
        &mut self,
        owner: usize,
        span: Range<usize>,
        is_attribute: bool,
        guard: Option<Range<usize>>,
    ) -> bool {
        let (code, block) = (&self.code, &mut self.blocks[owner]);
        block.is_focused |= markers::has_focus(code.bare(span.clone()));
        let (found, mut start) = (markers::find(code, span.clone(), is_attribute), span.start);
        for (at, skip) in &found {
            let before = start.min(*at)..*at;
            start = *at;
            if let Some(case) = case(code, before.clone()) {
                self.marked_cases.extend((self.marked_cases.len() < MAX_CASES).then_some(case));
                continue;
            }
            let lead = code.bare(before.clone());
            let is_guarded = lead.starts_with("if") || lead.contains('?') && !is_attribute;
            match is_guarded.then_some(before).or(guard.clone()).filter(|_| skip.is_always()) {
                Some(guard) => block.skip.add(&Skip::when(code, condition(code, guard), false)),
                None => block.skip.add(skip),
            }
        }
        !found.is_empty()
    }

    /// The kind and the name of the block that a statement begins, inside a block of the kind `around`.
    fn head(
        &self,
        span: &Range<usize>,
        attributes: &[Range<usize>],
        around: Kind,
    ) -> Option<(Kind, String)> {
        let (language, text) = (self.code.language, self.code.bare(span.clone()));
        if let Some(head) = self.call_head(span, around) {
            return Some(head);
        }
        if language == Language::Go && self.is_table_row(span) {
            let name = self.code.squeezed(self.code.argument(span.start + 1));
            return Some((Kind::Test, format!("{name:.200}")));
        }
        // Whatever is declared in a function is part of that function.
        if around != Kind::Group {
            return None;
        }
        let text = text.strip_prefix("func (").and_then(|rest| rest.split_once(')')).map_or(
            text.replacen("pub(", "pub ", 1).replacen(
                ')',
                " ",
                usize::from(text.starts_with("pub(")),
            ),
            |(_, method)| format!("func {method}"),
        );
        let (lead, rest) = text.split_at(text.find(['(', '=', '{']).unwrap_or(text.len()));
        let words: Vec<_> = lead.split(|c| !is_word(c)).filter(|word| !word.is_empty()).collect();
        let after = |keywords: &[&str]| {
            words
                .iter()
                .skip_while(|word| !keywords.contains(word))
                .nth(1)
                .map(|name| name.to_string())
        };
        if let Some(name) = after(&["class", "mod", "module", "impl", "object", "namespace"]) {
            return Some((Kind::Group, name));
        }
        let is_method = matches!(language, Language::CSharp | Language::Other)
            && rest.starts_with('(')
            && words.len() > 1;
        let method = words.last().filter(|_| is_method).map(|name| name.to_string());
        if let Some(name) = after(&["def", "fn", "func", "function", "fun"]).or(method) {
            return Some((self.function_kind(&name, attributes), name));
        }
        let variable = words.iter().find(|word| !["export", "const", "let", "var"].contains(word));
        let variable = variable.filter(|name| rest.starts_with('=') && **name != "pytestmark");
        variable.map(|name| (Kind::Helper, name.to_string()))
    }

    /// Whether a statement begins a case of a table of tests, as `{"adds", func(t *testing.T) {` does.
    fn is_table_row(&self, span: &Range<usize>) -> bool {
        let text = self.code.bare(span.clone());
        text.starts_with('{')
            && self.code.is_string(span.start + 1)
            && text.contains("*testing.T")
            && text.ends_with('{')
    }

    fn function_kind(&self, name: &str, attributes: &[Range<usize>]) -> Kind {
        let attributes = || attributes.iter().map(|span| self.code.bare(span.clone()));
        let names = || {
            let paths = attributes().filter_map(|text| text.split('(').next());
            paths.filter_map(|path| path.rsplit(|c| !is_word(c)).find(|word| !word.is_empty()))
        };
        let is_set_up = SET_UP.contains(&&*name.to_lowercase().replace('_', ""))
            && !matches!(self.code.language, Language::Go | Language::Rust | Language::JavaScript)
            || matches!(name, "TestMain" | "SetupTest")
            || name.starts_with("pytest_")
            || attributes().any(|text| text.contains("autouse"))
            || names().any(|name| name.starts_with("Before"));
        let is_test = match self.code.language {
            Language::Go => name.starts_with("Test"),
            Language::Rust | Language::JavaScript => false,
            _ => name.starts_with("test"),
        };
        let marks_test = |name: &str| {
            name.to_lowercase().ends_with("test")
                || ["Fact", "Theory", "TestCase", "TestMethod", "test_case"].contains(&name)
        };
        match is_test || names().any(marks_test) {
            _ if is_set_up => Kind::SetUp,
            true => Kind::Test,
            false => Kind::Helper,
        }
    }

    /// A block that is a call with its name as the first argument, as `it('adds', …)` and `t.Run` are.
    fn call_head(&self, span: &Range<usize>, around: Kind) -> Option<(Kind, String)> {
        let (code, text) = (&self.code, self.code.bare(span.clone()));
        let start = span.end - text.trim_start_matches(';').trim_start_matches("RSpec.").len();
        let text = code.bare(start..span.end);
        let callee = text.split(|c| !is_word(c) && c != '.').next()?;
        let mut open = start + callee.len();
        // The first brackets of `it.each(rows)(…)` and `(a ? it : it.skip)(…)` are part of the callee.
        if code.bare(open..span.end).starts_with('(') {
            let after = code.after_brackets(open);
            open = if code.bare(after..code.all().end).starts_with('(') { after } else { open };
        }
        let first = match callee {
            "" => code.bare(start..open).rsplit(['?', ':']).next()?.trim_start(),
            _ => callee,
        };
        let first = first.split(|c| !is_word(c)).next()?;
        // A longer name, as in `describeOnLinux`, is a project's own variant.
        let is = |names: &[&str]| {
            let mut endings = names.iter().filter_map(|name| first.strip_prefix(name));
            endings.any(|ending| {
                ending.is_empty()
                    || ending.starts_with(char::is_uppercase) && code.is_string(open + 1)
            })
        };
        let kind = match code.language {
            Language::Go if callee == "t.Run" => Kind::Test,
            Language::Go | Language::Python | Language::Rust | Language::CSharp => return None,
            _ if is(&["describe", "xdescribe", "context", "suite"])
                || callee.starts_with("test.describe") =>
            {
                Kind::Group
            }
            _ if is(&["it", "xit", "test", "xtest", "specify"]) => Kind::Test,
            _ => return None,
        };
        let rest = code.bare(open..code.all().end);
        let name = match rest.starts_with('(') {
            // Inside a test, `test.skip(isSlow)` is a marker.
            true if around == Kind::Test && !code.is_string(open + 1) && callee != "t.Run" => {
                return None;
            }
            true => code.argument(open + 1),
            false if code.language == Language::Ruby && !rest.trim_start().starts_with('=') => {
                open..code
                    .argument(open)
                    .end
                    .min(span.end - if text.ends_with(" do") { 3 } else { 0 })
            }
            false => return None,
        };
        Some((kind, format!("{:.200}", code.squeezed(name))))
    }
}

/// The values of the `pytest.param` whose `marks` have begun in `before`.
fn case(code: &Code<'_>, before: Range<usize>) -> Option<String> {
    let (lead, values) = code.bare(before.clone()).rsplit_once("param(")?;
    let start = before.start + lead.len() + "param(".len();
    let values = code.squeezed(start..start + values.rfind("marks")?);
    Some(values.split(",id=").next()?.trim_end_matches(',').into())
}

/// The expression in a statement such as `if slow {`, or before the `?` of a choice.
fn condition(code: &Code<'_>, guard: Range<usize>) -> Range<usize> {
    let text = code.bare(guard.clone());
    let text =
        ["} ", "else ", "elif", "if"].iter().fold(text, |text, word| text.trim_start_matches(word));
    let (start, length) =
        (guard.end - text.len(), text.rfind([':', '{', '?']).unwrap_or(text.len()));
    start..start + length
}
