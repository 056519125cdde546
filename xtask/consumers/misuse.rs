//! Each `// error:` says what the compiler must report on the next line, and it reports nothing else.

use ours::{tool, tools};

struct Opaque;

#[tool]
// error: a tool needs a doc comment
fn undocumented() {}

/// A tool.
// error: `readonly` is not an option; there are `name`, `title`, `read_only`
#[tool(readonly)]
fn misspelled() {}

/// A tool.
// error: a tool's description is its doc comment
#[tool(description = "A tool.")]
fn described() {}

/// A tool.
// error: a tool's name has up to 64 ASCII letters
#[tool(name = "two words")]
fn misnamed() {}

/// A tool.
#[tool]
// error: a tool cannot be generic
fn generic<T>(_value: T) {}

/// A tool.
#[tool]
// error: a tool's schema needs a type that has a name
fn unnamed(_value: impl Into<String>) {}

/// A tool.
#[tool]
// error: a model cannot lend a `&mut`
fn lent(_value: &mut String) {}

/// A tool.
#[tool]
// error: a reference inside an argument has no owner
fn borrowed(_value: Option<&str>) {}

/// A tool.
#[tool]
// error: a model gives arguments by name
fn pattern((_a, _b): (u8, u8)) {}

/// A tool.
#[tool]
// error: `Opaque` cannot be an argument of a tool
fn takes(_value: Opaque) {}

/// A tool.
#[tool]
// error: a tool cannot return `Opaque`
fn gives() -> Opaque {
    Opaque
}

// error: `#[tool]` goes on a function
#[tool]
impl Opaque {}

// error: `#[tools]` goes on an `impl` block
#[tools]
fn plural() {}

impl Opaque {
    /// A tool.
    #[tool]
    // error: this is a method, so its `impl` block needs `#[tools]`
    fn alone(&self) {}
}

#[tools]
// error: no method here has `#[tool]`
impl Opaque {
    fn unmarked(&self) {}
}

struct Counter;

#[tools]
impl Counter {
    /// A tool.
    #[tool]
    // error: calls run side by side, so a tool takes `&self`
    fn bump(&mut self) {}

    /// A tool.
    #[tool]
    fn first(&self) {}

    /// A tool.
    #[tool(name = "first")]
    // error: another tool here is called `first`
    fn second(&self) {}
}

/// A tool.
#[tool]
fn fine() {}

fn main() {
    // error: is not a tool
    ours::ToolList::new("mine", [fine]);
}
