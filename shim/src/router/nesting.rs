//! One call can pass through two of our hooks: a public verb, and the command beneath it. Whichever
//! is innermost counts, and whichever is outermost reports a failure. This tracks which is which.

use std::cell::Cell;

#[derive(Clone, Copy, PartialEq)]
enum Nesting {
    /// No hook on this thread is in its real call.
    Outside,
    Inside,
    /// Inside, and a hook beneath has done the counting.
    Counted,
}

thread_local! {
    static NESTING: Cell<Nesting> = const { Cell::new(Nesting::Outside) };
}

/// What a real call returned.
pub struct Nested<T> {
    pub result: T,
    /// Whether a hook beneath ours did the counting.
    pub is_counted: bool,
}

/// Makes a real call that may reach another of our hooks.
pub fn call_nested<T>(call: impl FnOnce() -> T) -> Nested<T> {
    let outer = NESTING.replace(Nesting::Inside);
    let result = call();
    let is_counted = NESTING.get() == Nesting::Counted;
    // To any hook above, we are the one beneath.
    NESTING.set(if outer == Nesting::Outside {
        Nesting::Outside
    } else {
        Nesting::Counted
    });
    Nested { result, is_counted }
}

/// Tells the hook above, if there is one, that this command does the counting.
pub fn enter_command() {
    if NESTING.get() == Nesting::Inside {
        NESTING.set(Nesting::Counted);
    }
}

pub fn is_outermost() -> bool {
    NESTING.get() == Nesting::Outside
}
