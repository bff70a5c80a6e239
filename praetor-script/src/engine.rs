//! The JavaScript engine, and the limits under which a script runs on it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use praetor_turn::Stage;
use praetor_turn::countdown::Countdown;
use rquickjs::convert::Coerced;
use rquickjs::{Context, Ctx, Error, Function, Module, Object, Persistent, Runtime, Value};

use crate::ScriptError;
use crate::script::Source;

const STACK_LIMIT: usize = 2 << 20;
/// The stack of a script's thread. It leaves room for native frames beyond the engine's last check
/// of its own limit.
pub(crate) const THREAD_STACK: usize = 4 * STACK_LIMIT;

/// The host's reply to a script's request.
pub(crate) struct Answer {
    pub(crate) result: Result<serde_json::Value, String>,
    /// The time spent waiting for the effect, which does not count against the script's time limit.
    pub(crate) waited: Duration,
}

impl Answer {
    pub(crate) fn immediate(result: Result<serde_json::Value, String>) -> Self {
        Self { result, waited: Duration::ZERO }
    }
}

/// The changes that a call made to its context, as JSON, and how it ended. A call that threw may
/// still have made changes.
pub(crate) type CallResult = (Option<String>, Result<(), ScriptError>);

/// A loaded script.
pub(crate) struct Engine<'a> {
    // Values must be dropped before the VM that holds them.
    driver: Persistent<Object<'static>>,
    vm: Vm<'a>,
    /// What the script registered, as JSON.
    pub(crate) registered: String,
}

impl<'a> Engine<'a> {
    /// Runs the top level. `host` answers requests; it returns `None` if the caller has stopped
    /// waiting, which interrupts the script.
    pub(crate) fn load(
        source: &'a Source,
        host: impl Fn(String) -> Option<Answer> + 'static,
    ) -> Result<Self, ScriptError> {
        let vm = Vm::new(source)?;
        let time_budget = vm.time_budget.clone();
        let ask = move |request: String| {
            let Answer { result, waited } = host(request).unwrap_or_else(|| {
                time_budget.set(Countdown::new(Duration::ZERO));
                Answer::immediate(Err("the call was abandoned".into()))
            });
            let mut countdown = time_budget.get();
            countdown.excuse(waited);
            time_budget.set(countdown);
            serde_json::json!(result).to_string()
        };
        let (driver, registered) = vm.run(|ctx| {
            let (prelude, ready) =
                Module::declare(ctx.clone(), "<praetor>", source.prelude.as_str())?.eval()?;
            ready.finish::<()>()?;
            let stages: Vec<_> = Stage::all().map(|stage| stage.to_string()).collect();
            let install: Function = prelude.get("default")?;
            let driver: Object = install.call((stages, Function::new(ctx.clone(), ask)?))?;
            let entry = source.modules.declare(ctx, &source.modules.entry.to_string_lossy())?;
            settle(ctx, entry.eval()?.1.into_value())?;
            let registered = driver.get::<_, Function>("loaded")?.call(())?;
            Ok((Persistent::save(ctx, driver), registered))
        })?;
        Ok(Self { driver, vm, registered })
    }

    /// False once a limit was exceeded: the runaway code may still be queued, or hold memory.
    pub(crate) fn is_reusable(&self) -> bool {
        !self.vm.limit_exceeded.get()
    }

    /// Calls the function that was registered as number `index`.
    pub(crate) fn call(&self, index: usize, context_json: &str) -> CallResult {
        let ended = self.vm.run(|ctx| {
            let call: Function = self.driver.clone().restore(ctx)?.get("call")?;
            settle(ctx, call.call((index, context_json))?)
        });
        if !self.is_reusable() {
            return (None, ended);
        }
        let outcome = self.vm.run(|ctx| {
            // What a failed call left queued must not run in the next one.
            drain(ctx)?;
            self.driver.clone().restore(ctx)?.get::<_, Function>("outcome")?.call(())
        });
        (outcome.clone().ok(), ended.and(outcome.map(drop)))
    }
}

/// Runs queued jobs to their end. Nothing outside the engine can settle a promise, so one that is
/// pending then is pending for good.
fn settle<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<()> {
    value.as_promise().map_or(Ok(()), |promise| promise.finish::<Value>().map(drop))?;
    drain(ctx)
}

fn drain(ctx: &Ctx<'_>) -> rquickjs::Result<()> {
    ctx.drain_jobs().or_else(|error| Err(ctx.throw(error.into_value(ctx)?)))
}

/// An engine instance under limits.
struct Vm<'a> {
    source: &'a Source,
    context: Context,
    /// How much longer the present call may compute.
    time_budget: Rc<Cell<Countdown>>,
    limit_exceeded: Cell<bool>,
}

fn is_spent(time_budget: &Cell<Countdown>) -> bool {
    let mut countdown = time_budget.get();
    let is_over = countdown.is_over();
    time_budget.set(countdown);
    is_over
}

impl<'a> Vm<'a> {
    fn new(source: &'a Source) -> Result<Self, ScriptError> {
        let failed = |error| ScriptError::new(&source.modules.entry, error);
        let runtime = Runtime::new().map_err(failed)?;
        runtime.set_memory_limit(source.limits.memory);
        runtime.set_max_stack_size(STACK_LIMIT);
        runtime.set_loader(source.modules.clone(), source.modules.clone());
        let time_budget = Rc::new(Cell::new(Countdown::new(source.limits.time)));
        let watched = time_budget.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || is_spent(&watched))));
        let context = Context::full(&runtime).map_err(failed)?;
        Ok(Self { source, context, time_budget, limit_exceeded: Cell::new(false) })
    }

    /// Gives `work` a new time allowance, and explains its failure.
    fn run<T>(
        &self,
        work: impl for<'js> FnOnce(&Ctx<'js>) -> rquickjs::Result<T>,
    ) -> Result<T, ScriptError> {
        self.time_budget.set(Countdown::new(self.source.limits.time));
        self.context.with(|ctx| work(&ctx).map_err(|error| self.to_script_error(&ctx, error)))
    }

    fn to_script_error(&self, ctx: &Ctx<'_>, error: Error) -> ScriptError {
        let (Source { modules, limits, .. }, thrown) = (self.source, ctx.catch());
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
        if is_spent(&self.time_budget) {
            message = format!("it computed for more than {:?}", limits.time);
            self.limit_exceeded.set(true);
        } else if out_of_memory || matches!(error, Error::Allocation) {
            message = format!("it needs more than {} MiB of memory", limits.memory >> 20);
            self.limit_exceeded.set(true);
        } else if message.ends_with("Maximum call stack size exceeded")
            || message.ends_with(": stack overflow")
        {
            message += &format!(
                ": it nests too deeply for the limit of {} MiB of stack",
                STACK_LIMIT >> 20
            );
        }
        let location = stack.and_then(|stack| modules.location(&stack));
        let error = ScriptError::new(&modules.entry, message).within(location);
        modules.take_import_error().unwrap_or(error)
    }
}
