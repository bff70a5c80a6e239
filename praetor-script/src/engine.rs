//! The JavaScript engine, and the limits under which a script runs on it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use praetor_turn::{Phase, Subject};
use rquickjs::convert::Coerced;
use rquickjs::{Context, Ctx, Error, Function, Module, Object, Persistent, Runtime, Value};

use crate::ScriptError;
use crate::script::Source;

const MEMORY_LIMIT: usize = 64 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(5);
const STACK_LIMIT: usize = 2 << 20;
/// Leaves room for native frames beyond the point at which the engine last looked.
pub(crate) const THREAD_STACK: usize = 4 * STACK_LIMIT;

type Position = Option<(usize, usize)>;

/// Compiles the script without running it.
pub(crate) fn check_syntax(source: &Source) -> Result<(), ScriptError> {
    Machine::new(source)?.run(|ctx| declare(ctx, source).map(drop))
}

fn declare<'js>(ctx: &Ctx<'js>, source: &Source) -> rquickjs::Result<Module<'js>> {
    Module::declare(ctx.clone(), &*source.path.to_string_lossy(), source.javascript.as_str())
}

/// Runs queued jobs until `value`, if it is a promise, has settled. Nothing outside the engine can
/// settle one, so an empty queue is final.
fn settle(value: Value<'_>) -> rquickjs::Result<()> {
    value.as_promise().map_or(Ok(()), |promise| promise.finish::<Value>().map(drop))
}

/// A loaded script.
pub(crate) struct Engine<'a> {
    // Values must be dropped before the machine that holds them.
    hooks: Vec<Hook>,
    make_context: Persistent<Function<'static>>,
    machine: Machine<'a>,
}

struct Hook {
    phase: Phase,
    function: Persistent<Function<'static>>,
    registered_at: Position,
}

impl<'a> Engine<'a> {
    pub(crate) fn load(source: &'a Source) -> Result<Self, ScriptError> {
        let machine = Machine::new(source)?;
        let (hooks, make_context) = machine.run(|ctx| {
            let points: Vec<_> = Phase::ALL.iter().map(|phase| format!("turn.{phase}")).collect();
            let prelude: Function = ctx.eval(include_str!("prelude.js"))?;
            let host: Object = prelude.call((points.clone(),))?;
            settle(declare(ctx, source)?.eval()?.1.into_value())?;

            let mut hooks = Vec::new();
            for entry in host.get::<_, Function>("loaded")?.call::<_, Vec<Object>>(())? {
                let point: String = entry.get("point")?;
                let Some((&phase, _)) = Phase::ALL.iter().zip(&points).find(|(_, p)| **p == point)
                else {
                    continue;
                };
                hooks.push(Hook {
                    phase,
                    function: Persistent::save(ctx, entry.get::<_, Function>("hook")?),
                    registered_at: entry.get("stack").ok().and_then(|s: String| machine.place(&s)),
                });
            }
            Ok((hooks, Persistent::save(ctx, host.get::<_, Function>("context")?)))
        })?;
        Ok(Self { hooks, make_context, machine })
    }

    pub(crate) fn phases(&self) -> Vec<Phase> {
        self.hooks.iter().map(|hook| hook.phase).collect()
    }

    /// False once a limit was passed: whatever ran away may still be queued, or hold the memory.
    pub(crate) fn is_sound(&self) -> bool {
        !self.machine.exhausted.get()
    }

    /// Runs a phase's hooks in the order of their registration, and returns the prompt.
    pub(crate) fn run(
        &mut self,
        phase: Phase,
        subject: &Subject,
        mut prompt: String,
    ) -> Result<String, ScriptError> {
        for hook in self.hooks.iter().filter(|hook| hook.phase == phase) {
            let outcome = self.machine.run(|ctx| {
                let task = Object::new(ctx.clone())?;
                task.set("id", &subject.task)?;
                task.set("title", &subject.title)?;
                task.set("path", subject.path.as_ref().map(|path| path.display().to_string()))?;
                let facts = (task, &subject.session, subject.attempt, &prompt);
                let context: Object = self.make_context.clone().restore(ctx)?.call(facts)?;
                let returned = hook.function.clone().restore(ctx)?.call((context.clone(),))?;
                settle(returned)?;
                context.get("prompt")
            });
            prompt = outcome.map_err(|error| error.at(hook.registered_at))?;
        }
        Ok(prompt)
    }
}

/// An engine instance under limits.
struct Machine<'a> {
    source: &'a Source,
    context: Context,
    deadline: Rc<Cell<Instant>>,
    exhausted: Cell<bool>,
}

impl<'a> Machine<'a> {
    fn new(source: &'a Source) -> Result<Self, ScriptError> {
        let failed = |error| ScriptError::new(&source.path, error);
        let runtime = Runtime::new().map_err(failed)?;
        runtime.set_memory_limit(MEMORY_LIMIT);
        runtime.set_max_stack_size(STACK_LIMIT);
        let deadline = Rc::new(Cell::new(Instant::now() + TIME_LIMIT));
        let watched = deadline.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || Instant::now() > watched.get())));
        let context = Context::full(&runtime).map_err(failed)?;
        Ok(Self { source, context, deadline, exhausted: Cell::new(false) })
    }

    /// Gives `work` a new time allowance, and explains its failure.
    fn run<T>(
        &self,
        work: impl for<'js> FnOnce(&Ctx<'js>) -> rquickjs::Result<T>,
    ) -> Result<T, ScriptError> {
        self.deadline.set(Instant::now() + TIME_LIMIT);
        self.context.with(|ctx| work(&ctx).map_err(|error| self.explain(&ctx, error)))
    }

    fn overdue(&self) -> bool {
        Instant::now() > self.deadline.get()
    }

    fn explain(&self, ctx: &Ctx<'_>, error: Error) -> ScriptError {
        let thrown = ctx.catch();
        let stack = thrown.as_exception().and_then(|exception| exception.stack());
        let mut message = match error {
            Error::Exception => thrown
                .get::<Coerced<String>>()
                .map_or_else(|_| "it threw something that is not an error".into(), |text| text.0),
            Error::WouldBlock => "it waits for a promise that never settles".into(),
            ref other => other.to_string(),
        };
        // With no memory left even for an error, the engine throws `null`.
        let out_of_memory = thrown.is_null() || message == "InternalError: out of memory";
        if self.overdue() {
            message = format!("it computed for more than {} s", TIME_LIMIT.as_secs());
            self.exhausted.set(true);
        } else if out_of_memory || matches!(error, Error::Allocation) {
            message = format!("it needs more than {} MiB of memory", MEMORY_LIMIT >> 20);
            self.exhausted.set(true);
        }
        ScriptError::new(&self.source.path, message).at(stack.and_then(|stack| self.place(&stack)))
    }

    /// The innermost frame of a stack trace that lies in the script.
    fn place(&self, stack: &str) -> Position {
        let file = format!("{}:", self.source.path.display());
        stack.lines().find_map(|frame| {
            let (line, column) =
                frame.rsplit_once(&file)?.1.trim_end_matches(')').split_once(':')?;
            Some((line.parse().ok()?, column.parse().ok()?))
        })
    }
}
