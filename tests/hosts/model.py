"""A scripted model: an HTTP server that makes given tool calls, one a turn, in the dialect of each host's API."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

LAST_WORDS = "The script is over."


class Call(NamedTuple):
    tool: str
    arguments: Any


class Model(ThreadingHTTPServer):
    """Use as a context manager. `turns` are the requests that offered tools; a host's other requests just get words."""

    def __init__(self, dialect):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.dialect, self.words = dialect, LAST_WORDS
        self.play()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def play(self, *calls):
        self._calls, self.turns = calls, []

    def play_next(self, *calls):
        """For the next turn of the same conversation."""
        self._calls += calls

    def next_call(self, request):
        if not self.dialect.tools(request):
            return None
        self.turns.append(request)
        made = len(self.dialect.results(request))  # not counted here: a host may hold other conversations on the side
        return self._calls[made] if made < len(self._calls) else None

    @property
    def tools(self):
        """The names of the tools that the host offered at first."""
        return self.dialect.tools(self.turns[0])

    @property
    def results(self):
        """What each call in the conversation gave, as text."""
        return [each if isinstance(each, str) else json.dumps(each) for each in self.dialect.results(self.turns[-1])]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.dialect.path not in self.path:
            self.send_error(404)
            return
        model = self.server
        events = model.dialect.answer(model.next_call(request), f"call_{uuid.uuid4().hex}", model.words)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


class Messages:
    """Anthropic's API."""

    path = "/v1/messages"

    def tools(request):
        return [tool["name"] for tool in request.get("tools", [])]

    def results(request):
        blocks = (block for each in request["messages"] for block in each["content"] if isinstance(block, dict))
        return [block["content"] for block in blocks if block["type"] == "tool_result"]

    def answer(call, call_id, words):
        if call:
            block = {"type": "tool_use", "id": call_id, "name": call.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": words}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
        yield {"type": "message_start", "message": {**message, "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}


class Responses:
    """OpenAI's API. A call whose arguments are text goes to a free-form tool."""

    path = "/responses"

    def tools(request):
        offered = [*request.get("tools", []), *(tool for item in request["input"] for tool in item.get("tools", []))]
        return [tool.get("name", tool["type"]) for each in offered for tool in each.get("tools", [each])]

    def results(request):
        return [item["output"] for item in request["input"] if item.get("type", "").endswith("_call_output")]

    def answer(call, call_id, words):
        if call:
            item = {"type": "custom_tool_call", "call_id": call_id, "name": call.tool, "input": call.arguments}
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": words}]}
        yield {"type": "response.created", "response": {"id": call_id}}
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": call_id}}


class GenerateContent:
    """Google's API."""

    path = ":streamGenerateContent"

    def tools(request):
        return [each["name"] for tool in request.get("tools", []) for each in tool.get("functionDeclarations", [])]

    def results(request):
        parts = (part for content in request["contents"] for part in content["parts"])
        return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]

    def answer(call, call_id, words):
        part = {"functionCall": {"name": call.tool, "args": call.arguments}} if call else {"text": words}
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
