"""all-MiniLM-L6-v2 behind an OpenAI-compatible endpoint on loopback. Prints the port.

Only the recall benchmark runs it, so its packages are apart, in `embeddings.txt`.
"""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module

MODEL = "Xenova/all-MiniLM-L6-v2"
download = import_module("huggingface_hub").hf_hub_download
tokenizers = import_module("tokenizers")
settings = tokenizers.Tokenizer.from_file(download(MODEL, "tokenizer.json"))
settings.padding = None
settings.truncation = tokenizers.Truncation(max_length=256)
tokenizer = settings.compile()
model = import_module("onnxruntime").InferenceSession(
    download(MODEL, "onnx/model.onnx")
)


def embed(text: str) -> list[float]:
    tokens = tokenizer.encode(text)
    inputs = {
        "input_ids": [tokens.ids],
        "attention_mask": [tokens.attention_mask],
        "token_type_ids": [tokens.type_ids],
    }
    return list(model.run(None, inputs)[0][0].mean(axis=0).tolist())


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        data = [
            {"object": "embedding", "index": index, "embedding": embed(text)}
            for index, text in enumerate(request["input"])
        ]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"object": "list", "data": data}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


server = HTTPServer(("127.0.0.1", 0), Endpoint)
print(server.server_port, flush=True)
server.serve_forever()
