"""Makes one call. The script is imported, so its `__main__` block does not run."""

import dataclasses
import enum
import inspect
import json
import sys
import traceback
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def to_jsonable(value: Any) -> Any:
    """Converts a dataclass, a pydantic model, a table or an array into values that JSON has."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, enum.Enum):
        return value.value
    for method in ("model_dump", "to_dict", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    return str(value)


def call(request: Any) -> Any:
    file, arguments = Path(request["file"]), request["arguments"]
    # Register the module under the name of its file, so multiprocessing workers can import it.
    module = sys.modules[file.stem] = types.ModuleType(file.stem)
    module.__file__ = str(file)
    sys.path[0], sys.argv = str(file.parent), [str(file)]
    exec(compile(request["source"], file, "exec"), vars(module))  # noqa: S102

    function = getattr(module, request["function"])
    by_position = [
        arguments.pop(parameter.name, parameter.default)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is parameter.POSITIONAL_ONLY
    ]
    value = function(*by_position, **arguments)
    if inspect.iscoroutine(value):
        import asyncio  # It is slow to import.

        return asyncio.run(value)
    return value


def main(folder: Path) -> None:
    try:
        value = call(json.loads((folder / "request.json").read_bytes()))
        # JSON has no NaN or Infinity, so they become text.
        value = json.loads(json.dumps(value, default=to_jsonable), parse_constant=str)
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        name = "value.json"
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        text = "".join(traceback.format_exception_only(type(error), error))
        name = "error.txt"
    (folder / name).write_bytes(text.encode(errors="replace"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
