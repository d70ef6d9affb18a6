"""Talks to /v1/responses through the official client, which holds each answer and event to its types."""

import sys

import openai

url, token = sys.argv[1:]
client = openai.OpenAI(base_url=f"{url}/v1", api_key=token, _strict_response_validation=True)
own_tool = {"type": "function", "name": "get_time", "parameters": {"type": "object"}, "strict": False}

first = client.responses.create(model="creel/main", instructions="Be brief.", input="first", tools=[own_tool])
assert (first.status, first.usage.total_tokens, first.tools) == ("completed", 110, [])
print(first.output_text)

with client.responses.stream(model="creel/main", input="second", previous_response_id=first.id) as stream:
    pieces = [event.delta for event in stream if event.type == "response.output_text.delta"]
    second = stream.get_final_response()
assert len(pieces) > 1 and "".join(pieces) == second.output_text
print(second.output_text)

history = [{"role": "user", "content": "earlier"}, *second.output, {"role": "user", "content": "third"}]
print(client.responses.create(model="creel/main", input=history).output_text)

*_, last = client.responses.create(model="creel/main", input="cut me off", stream=True)
assert last.type == "response.failed" and "length limit" in last.response.error.message
assert last.response.output_text == "half"
try:
    client.responses.create(model="creel/main", input="cut me off")
    sys.exit("a reply that was cut off passed as whole")
except openai.InternalServerError as error:
    assert "length limit" in error.message and "half" in error.message
try:
    client.responses.create(model="creel/main", input="hi", previous_response_id="resp_999")
    sys.exit("an unknown response was accepted")
except openai.NotFoundError:
    pass
