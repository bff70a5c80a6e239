//! Refuses a file that is nested too deeply, before the compiler would overflow its stack on it.
//!
//! The compiler's parser has no limit of its own. So the file is first parsed from a token stream
//! that ends when the parser has gone too deep, and the depth of the tree is measured after that.

use std::cell::Cell;
use std::path::Path;

use swc_common::{BytePos, Span, Spanned};
use swc_ecma_ast::{
    EsVersion, Expr, Pat, Stmt, TsEntityName, TsModuleDecl, TsNamespaceBody, TsType,
};
use swc_ecma_parser::error::Error;
use swc_ecma_parser::input::Tokens;
use swc_ecma_parser::unstable::{Token, TokenAndSpan, TokenFlags, TokenValue};
use swc_ecma_parser::{Context, Lexer, Parser, StringInput, Syntax, SyntaxFlags};
use swc_ecma_visit::{Visit, VisitWith};

use crate::ScriptError;

/// The deepest nesting of expressions, statements, patterns and types. Each link of a chain such as
/// `a.b.c` counts as a level.
const MAX_DEPTH: usize = 2000;
/// More than the parser needs for `MAX_DEPTH` levels of anything, even in a debug build.
pub(crate) const PARSER_STACK: usize = 128 << 20;
/// The parser reads ambiguous syntax again at each level, which can take exponential time.
const MAX_STEPS: usize = 5_000_000;
/// How many links of a chain the parser walks in about the time that one token takes.
const LINKS_PER_STEP: usize = 16;

pub(crate) fn check(path: &Path, source: &str, is_typed: bool) -> Result<(), ScriptError> {
    let syntax = if is_typed { Syntax::Typescript(Default::default()) } else { Syntax::default() };
    // Position 0 stands for no position.
    let input = StringInput::new(source, BytePos(1), BytePos(source.len() as u32 + 1));
    let meter = Meter {
        stack_base: stack_address(),
        steps: Cell::new(0),
        elses: Cell::new(0),
        stop: Cell::new(None),
    };
    let lexer = Lexer::new(syntax, EsVersion::latest(), input, None);
    let mut depth = Depth { level: 0, too_deep: None };
    // A syntax error is for the compiler or the engine to report.
    if let Ok(module) = Parser::new_from(Metered { lexer, meter: &meter }).parse_module() {
        module.visit_with(&mut depth);
    }
    let Some(at) = meter.stop.get().or(depth.too_deep) else { return Ok(()) };
    let message = if meter.steps.get() > MAX_STEPS {
        format!("it is nested too deeply to parse within the limit of {MAX_STEPS} steps")
    } else {
        format!("it is nested more deeply than the limit of {MAX_DEPTH} levels")
    };
    let before = source.get(..at.0.saturating_sub(1) as usize).unwrap_or_default();
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    Err(ScriptError::new(path, message).at(Some((before.matches('\n').count() + 1, column))))
}

#[inline(never)]
fn stack_address() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&local)).addr()
}

/// The stack and the steps that the parser has used.
struct Meter {
    stack_base: usize,
    /// One step for each token that the parser has read.
    steps: Cell<usize>,
    elses: Cell<usize>,
    /// The position at which the parser exceeded a limit.
    stop: Cell<Option<BytePos>>,
}

/// A lexer whose input ends once a limit is passed.
#[derive(Clone)]
struct Metered<'a> {
    lexer: Lexer<'a>,
    meter: &'a Meter,
}

macro_rules! delegate {
    (&self: $($name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name(&self, $($arg: $type),*) $(-> $result)? { self.lexer.$name($($arg),*) })*
    };
    (&mut self: $($name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name(&mut self, $($arg: $type),*) $(-> $result)? { self.lexer.$name($($arg),*) })*
    };
}

impl<'a> Tokens for Metered<'a> {
    type Checkpoint = <Lexer<'a> as Tokens>::Checkpoint;

    fn next_token(&mut self) -> TokenAndSpan {
        let Meter { stack_base, steps, elses, stop } = self.meter;
        if stop.get().is_some() {
            let end = self.lexer.end_pos();
            return TokenAndSpan::new(Token::Eof, Span::new(end, end), false);
        }
        let next = self.lexer.next_token();
        steps.set(steps.get() + 1);
        if next.token == Token::Else {
            // For each `else if`, the parser walks the whole chain so far.
            elses.set(elses.get() + 1);
            steps.set(steps.get() + elses.get() / LINKS_PER_STEP);
        }
        if steps.get() > MAX_STEPS || stack_base.abs_diff(stack_address()) > PARSER_STACK {
            stop.set(Some(next.span.lo));
        }
        next
    }

    delegate! { &self:
        ctx() -> Context;
        syntax() -> SyntaxFlags;
        target() -> EsVersion;
        checkpoint_save() -> Self::Checkpoint;
        read_string(span: Span) -> &str;
        start_pos() -> BytePos;
        end_pos() -> BytePos;
        has_errors() -> bool;
        diagnostic_checkpoint_save() -> (usize, usize);
        token_flags() -> TokenFlags;
        clone_token_value() -> Option<TokenValue>;
        get_token_value() -> Option<&TokenValue>;
    }

    delegate! { &mut self:
        set_ctx(context: Context);
        ctx_mut() -> &mut Context;
        checkpoint_load(checkpoint: Self::Checkpoint);
        try_load_lookahead(checkpoint: Self::Checkpoint) -> bool;
        set_expr_allowed(allow: bool);
        set_next_regexp(start: Option<BytePos>);
        add_error(error: Error);
        add_module_mode_error(error: Error);
        take_errors() -> Vec<Error>;
        diagnostic_checkpoint_load(checkpoint: (usize, usize));
        take_script_module_errors() -> Vec<Error>;
        set_defer_comments(defer: bool);
        swap_defer_comments(defer: bool) -> Option<bool>;
        finalize_comments();
        update_token_flags(change: impl FnOnce(&mut TokenFlags));
        take_token_value() -> Option<TokenValue>;
        set_token_value(value: Option<TokenValue>);
        first_token() -> TokenAndSpan;
        scan_jsx_token() -> TokenAndSpan;
        scan_jsx_open_el_terminal_token() -> TokenAndSpan;
        rescan_jsx_open_el_terminal_token(reset: BytePos) -> TokenAndSpan;
        rescan_jsx_token(reset: BytePos) -> TokenAndSpan;
        rescan_type_gt(span: Span) -> TokenAndSpan;
        scan_jsx_identifier(start: BytePos) -> TokenAndSpan;
        scan_jsx_attribute_value() -> TokenAndSpan;
        rescan_template_token(start: BytePos, after_backtick: bool) -> TokenAndSpan;
    }
}

/// Finds the first node below `MAX_DEPTH`. The parser builds chains such as `a + b + c` in a loop,
/// but whatever walks them recurses.
struct Depth {
    level: usize,
    too_deep: Option<BytePos>,
}

macro_rules! count_levels {
    ($($visit:ident: $node:ty),*) => {
        $(fn $visit(&mut self, node: &$node) {
            if self.level == MAX_DEPTH {
                self.too_deep.get_or_insert_with(|| node.span_lo());
                return;
            }
            self.level += 1;
            node.visit_children_with(self);
            self.level -= 1;
        })*
    };
}

impl Visit for Depth {
    count_levels! {
        visit_expr: Expr,
        visit_stmt: Stmt,
        visit_pat: Pat,
        visit_ts_type: TsType,
        visit_ts_entity_name: TsEntityName,
        visit_ts_module_decl: TsModuleDecl,
        visit_ts_namespace_body: TsNamespaceBody
    }
}
