//! Runs one script in a new QuickJS runtime. Everything here blocks, and so has a thread of its own.

mod output;
pub(crate) mod process;
mod thrown;

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rquickjs::context::EvalOptions;
use rquickjs::convert::List;
use rquickjs::promise::PromiseState;
use rquickjs::{Context, Ctx, Exception, Function, Object, Promise, Runtime, Value};

use self::output::Output;
use crate::protocol::{Call, Cause, Failure, Input, Limits, Outcome, Step};

/// The name under which a script's lines appear in a stack.
const FILE: &str = "script";
const SCRIPT_STACK: usize = 2 << 20;
/// QuickJS does not check its stack in every function, so the thread has more than a script may use.
const THREAD_STACK: usize = 4 * SCRIPT_STACK;
/// How many rejected promises are remembered, in case nothing comes to handle them.
const MAX_REJECTIONS: usize = 1000;

/// The engine's end of the connection to its host.
pub(crate) trait Host {
    /// Waits for the next message. It is `None` if the host has gone.
    fn receive(&mut self) -> Option<Input>;

    fn send(&mut self, step: Step);

    /// Runs once, just before the script's own code.
    fn confine(&mut self, _limits: &Limits) {}
}

/// What the callbacks of one runtime share.
struct State {
    limits: Limits,
    deadline: Cell<Instant>,
    is_cancelled: Arc<AtomicBool>,
    /// Why the script must end, whatever it catches.
    stop: RefCell<Option<Cause>>,
    output: RefCell<Output>,
    /// Each rejected promise that nothing has handled so far, by a hash of its address.
    rejections: RefCell<Vec<(u64, Failure)>>,
}

struct Script<'js> {
    ctx: Ctx<'js>,
    state: Rc<State>,
    prelude: Object<'js>,
    main: Option<Promise<'js>>,
    /// How many calls have no outcome yet.
    waiting: usize,
}

/// Starts a thread that runs the one script which `host` sends.
pub(crate) fn spawn(
    mut host: impl Host + Send + 'static,
    is_cancelled: Arc<AtomicBool>,
) -> io::Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name("toolnexus-code".to_owned());
    thread.stack_size(THREAD_STACK).spawn(move || {
        if let Err(error) = serve(&mut host, is_cancelled) {
            let end = Some(Err(Cause::Engine(error.to_string()).into()));
            host.send(Step {
                end,
                ..Step::default()
            });
        }
    })
}

fn serve(host: &mut impl Host, is_cancelled: Arc<AtomicBool>) -> rquickjs::Result<()> {
    let runtime = Runtime::new()?;
    let context = Context::full(&runtime)?;
    let Some(Input::Script {
        code,
        tools,
        limits,
    }) = host.receive()
    else {
        return Ok(());
    };
    let state = Rc::new(State {
        limits,
        deadline: Cell::new(Instant::now() + limits.time),
        is_cancelled,
        stop: RefCell::default(),
        output: RefCell::new(Output::new(limits.output)),
        rejections: RefCell::default(),
    });
    watch(&runtime, &state);
    context.with(|ctx| {
        let mut script = Script::new(ctx, Rc::clone(&state), tools)?;
        host.confine(&limits);
        let mut step = script.step(Duration::ZERO, |script| script.start(&code));
        while step.end.is_none() {
            let time = step.time;
            host.send(step);
            let Some(Input::Outcomes(outcomes)) = host.receive() else {
                return Ok(());
            };
            step = script.step(time, |script| script.settle(outcomes));
        }
        host.send(step);
        Ok(())
    })
}

/// Sets the limits of a runtime, and has it report the promises that are rejected.
fn watch(runtime: &Runtime, state: &Rc<State>) {
    runtime.set_memory_limit(state.limits.memory);
    runtime.set_max_stack_size(SCRIPT_STACK);
    let (own, mut interrupts) = (Rc::clone(state), 0_u32);
    runtime.set_interrupt_handler(Some(Box::new(move || {
        let must_stop = own.must_stop();
        interrupts = interrupts.saturating_add(must_stop.into());
        // Some built-ins, such as the constructor of a promise, swallow an interrupt. A script that
        // goes on that way cannot be ended from here, but it need not have a whole core.
        if interrupts > 100 {
            thread::sleep(Duration::from_millis(50));
        }
        must_stop
    })));
    let (state, hasher) = (Rc::clone(state), RandomState::new());
    let track = move |_: Ctx<'_>, promise: Value<'_>, reason: Value<'_>, is_handled: bool| {
        let id = hasher.hash_one(&promise);
        if is_handled {
            let mut all = state.rejections.borrow_mut();
            let at = all.iter().rposition(|(it, _)| *it == id);
            at.map(|at| all.remove(at));
        } else if state.rejections.borrow().len() < MAX_REJECTIONS {
            // This can run the script's own getters, and so must not have the list borrowed.
            let failure = thrown::failure(&reason, Cause::Unhandled);
            state.rejections.borrow_mut().push((id, failure));
        }
    };
    runtime.set_host_promise_rejection_tracker(Some(Box::new(track)));
}

impl State {
    fn must_stop(&self) -> bool {
        let mut stop = self.stop.borrow_mut();
        if self.is_cancelled.load(Ordering::Relaxed) {
            stop.get_or_insert(Cause::Cancelled);
        } else if Instant::now() > self.deadline.get() {
            stop.get_or_insert(Cause::Time);
        }
        stop.is_some()
    }

    /// Throws if a limit has been passed. The script may catch that, but is stopped soon after.
    fn enforce(&self, ctx: &Ctx<'_>, checked: Result<(), Cause>) -> rquickjs::Result<()> {
        checked.map_err(|cause| {
            self.stop.borrow_mut().get_or_insert(cause);
            Exception::throw_range(ctx, "the script has passed one of its limits")
        })
    }
}

impl<'js> Script<'js> {
    fn new(ctx: Ctx<'js>, state: Rc<State>, tools: String) -> rquickjs::Result<Self> {
        let [first, second, third] = [(); 3].map(|()| Rc::clone(&state));
        let print = move |ctx: Ctx<'_>, line: String| {
            let added = first.output.borrow_mut().add_line(line);
            first.enforce(&ctx, added)
        };
        let attach = move |ctx: Ctx<'_>, json: String| {
            let added = second.output.borrow_mut().add_media(json);
            second.enforce(&ctx, added)
        };
        let too_many_calls = move |ctx: Ctx<'_>| third.enforce(&ctx, Err(Cause::Calls));
        let prelude = ctx
            .eval::<Function<'_>, _>(include_str!("prelude.js"))?
            .call((
                tools,
                state.limits.calls as f64,
                state.limits.output as f64,
                Function::new(ctx.clone(), print)?,
                Function::new(ctx.clone(), attach)?,
                Function::new(ctx.clone(), too_many_calls)?,
            ))?;
        Ok(Self {
            ctx,
            state,
            prelude,
            main: None,
            waiting: 0,
        })
    }

    /// Does `work`, and then runs the script until it can only wait. It has computed for `time` so far.
    fn step(
        &mut self,
        time: Duration,
        work: impl FnOnce(&mut Self) -> Result<(), Failure>,
    ) -> Step {
        let began = Instant::now();
        let time_left = self.state.limits.time.saturating_sub(time);
        self.state.deadline.set(began + time_left);
        let calls = work(self).and_then(|()| self.run_jobs());
        let end = match &calls {
            Ok(_) => self.end(),
            Err(failure) => Some(Err(failure.clone())),
        };
        // Whatever was thrown, a limit that has been passed is the cause.
        self.state.must_stop();
        let end = match self.state.stop.take() {
            Some(cause) => {
                let line = end.and_then(Result::err).and_then(|it| it.line);
                Some(Err(Failure { cause, line }))
            }
            None => end,
        };
        let (lines, media) = self.state.output.borrow_mut().take();
        Step {
            calls: calls.ok().filter(|_| end.is_none()).unwrap_or_default(),
            lines,
            media,
            time: time + began.elapsed(),
            end,
        }
    }

    fn start(&mut self, code: &str) -> Result<(), Failure> {
        // Other products take a function in place of its body, and models write one out of habit.
        let function = code.trim_end().trim_end_matches(';');
        let mut lines = code.lines().map(str::trim);
        let first = lines
            .find(|it| !it.is_empty() && !it.starts_with("//"))
            .unwrap_or_default();
        let starts = ["async", "function", "("]
            .iter()
            .any(|it| first.starts_with(it));
        let function = starts.then_some(function);
        let function = function.and_then(|it| self.compile(&format!("return ({it}\n)")).ok());
        let is_function = function.is_some();
        let script = function.map_or_else(|| self.compile(code), Ok)?;
        self.main = Some(self.call("run", (script, is_function))?);
        Ok(())
    }

    /// The body begins on the first line, so that its lines keep their numbers.
    fn compile(&self, body: &str) -> Result<Value<'js>, Failure> {
        let mut options = EvalOptions::default();
        (options.strict, options.filename) = (false, Some(FILE.to_owned()));
        let source = format!("(async function () {{{body}\n}})");
        let compiled = self.ctx.eval_with_options(source, options);
        compiled.map_err(|error| thrown::of_error(&self.ctx, error, Cause::Syntax))
    }

    fn settle(&mut self, outcomes: Vec<Outcome>) -> Result<(), Failure> {
        self.waiting = self.waiting.saturating_sub(outcomes.len());
        outcomes
            .into_iter()
            .try_for_each(|it| self.call("settle", (it.call, it.form as u8, it.text, it.media)))
    }

    /// Returns the calls that the script has made.
    fn run_jobs(&mut self) -> Result<Vec<Call>, Failure> {
        if let Err(error) = self.ctx.drain_jobs() {
            return Err(match error.into_value(&self.ctx) {
                Ok(value) => thrown::failure(&value, Cause::Thrown),
                Err(error) => thrown::of_error(&self.ctx, error, Cause::Thrown),
            });
        }
        let calls: Vec<List<(String, String, bool)>> = self.call("takeCalls", ())?;
        self.waiting += calls.len();
        let call = |List((name, arguments, wants_text))| Call {
            name,
            arguments,
            wants_text,
        };
        Ok(calls.into_iter().map(call).collect())
    }

    /// A script that has returned still waits for the calls that it did not await, as in Node.
    fn end(&self) -> Option<Result<(), Failure>> {
        let main = self.main.as_ref()?;
        match main.state() {
            PromiseState::Rejected => {
                let error = main.result::<Value<'_>>()?.err()?;
                Some(Err(thrown::of_error(&self.ctx, error, Cause::Thrown)))
            }
            _ if self.waiting > 0 => None,
            state => Some(match self.state.rejections.borrow().first() {
                Some((_, failure)) => Err(failure.clone()),
                None if state == PromiseState::Pending => Err(Cause::NeverSettles.into()),
                None => Ok(()),
            }),
        }
    }

    fn call<T: rquickjs::FromJs<'js>>(
        &self,
        name: &str,
        arguments: impl rquickjs::function::IntoArgs<'js>,
    ) -> Result<T, Failure> {
        let function = self.prelude.get::<_, Function<'js>>(name);
        let returned = function.and_then(|it| it.call(arguments));
        returned.map_err(|error| thrown::of_error(&self.ctx, error, Cause::Thrown))
    }
}
