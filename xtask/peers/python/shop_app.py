"""A FastAPI app with the orders and the contracts of a shop, from a folder of files."""

import json
import sys
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from listen import serve
from pydantic import BaseModel

app = FastAPI(generate_unique_id_function=lambda route: route.name)
folder = Path(sys.argv[1])


class Order(BaseModel):
    id: int
    customer: str
    status: str
    placed: str
    total: int


def all_orders() -> list[Order]:
    return [Order(**it) for it in json.loads((folder / "orders.json").read_text())]


@app.get("/orders")
def list_orders(status: str | None = None) -> list[Order]:
    """Lists the orders, or those with one status: paid or open."""
    return [it for it in all_orders() if status in (None, it.status)]


@app.get("/orders/{number}")
def get_order(number: int) -> Order:
    """Gives one order."""
    return all_orders()[number]


@app.get("/terms", response_class=PlainTextResponse)
def get_terms() -> str:
    """Gives the text of the terms of sale."""
    return (folder / "terms.txt").read_text()


serve(lambda _: app)
