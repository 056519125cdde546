"""A FastAPI app whose operations answer with the values that they were given."""

from typing import Annotated, Any

from fastapi import (
    Cookie,
    Depends,
    FastAPI,
    Form,
    Header,
    HTTPException,
    Query,
    Response,
    UploadFile,
)
from fastapi.security import (
    APIKeyQuery,
    HTTPAuthorizationCredentials,
    HTTPBasic,
    HTTPBasicCredentials,
    HTTPBearer,
)
from listen import serve
from pydantic import BaseModel

app = FastAPI(generate_unique_id_function=lambda route: route.name)


class Node(BaseModel):
    id: int
    label: str | None = None
    children: list["Node"] = []


@app.get("/find/{name}")
def find(
    name: str,
    tags: Annotated[list[str], Query()],
    x_trace: Annotated[str, Header()],
    theme: Annotated[str, Cookie()],
    ratio: float = 1,
    exact: bool | None = None,
) -> list[Any]:
    return [name, tags, x_trace, theme, ratio, exact]


@app.put("/nodes/{id}")
def put_node(id: str, node: Node) -> list[Any]:
    return [id, node]


@app.post("/sum")
def add(numbers: list[int]) -> int:
    return sum(numbers)


@app.post("/form")
def form(note: Annotated[str, Form()], sizes: Annotated[list[int], Form()]) -> Any:
    return [note, sizes]


@app.post("/upload")
async def upload(file: UploadFile, note: Annotated[str, Form()]) -> list[Any]:
    return [file.filename, list(await file.read()), note]


@app.get("/picture", response_class=Response)
def picture() -> Response:
    return Response(b"\x89PNG", media_type="image/png")


@app.delete("/missing")
def missing() -> None:
    raise HTTPException(404, "No such thing")


@app.get("/bearer")
def bearer(auth: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> int:
    return len(auth.credentials)


@app.get("/basic")
def basic(auth: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())]) -> int:
    return len(auth.username + auth.password)


@app.get("/key")
def key(key: Annotated[str, Depends(APIKeyQuery(name="api_key"))]) -> int:
    return len(key)


serve(lambda _: app)
