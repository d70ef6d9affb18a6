def tonumber: if type == "number" then . else (try fromjson catch null | numbers) // error("cannot parse \(tojson) as a number") end;
def delpaths($paths): reduce ($paths | unique | reverse[]) as $path (.;
  if $path == [] then null elif getpath($path[:-1]) == null then . else getpath($path) |= empty end);
def del(f): delpaths([path(f)]);
def join($glue): map(if . == null then "" elif . >= [] then error("cannot join with \(type)") end) | join_texts($glue);
def from_entries: reduce .[] as $entry ({};
  .[$entry | .key // .k // .name // .Name // .K // .Key | tostring] = ($entry | if has("value") then .value else .v // .Value end));
def with_entries(f): to_entries | map(f) | from_entries;
def walk(f): def step: if type == "object" then map_values(step) elif type == "array" then map(step) end | f; step;
def flatten($depth): if $depth > 0 then [.[] | if type == "array" then flatten($depth - 1)[] end] end;
def ltrimstr($start): if type == "string" and startswith($start) then .[$start | length:] end;
def rtrimstr($end): if type == "string" and $end != "" and endswith($end) then .[:-($end | length)] end;
def reverse: if type == "string" then explode | [.[length - 1 - range(length)]] | implode else [.[length - 1 - range(length)]] end;
def indices($part):
  if . == null then null
  elif type == "array" and ($part | type) != "array" then [range(length) as $at | select(.[$at] == $part) | $at]
  elif type == "string" then explode | ($part | explode) as $codes | [range(length) as $at | select(.[$at:$at + ($codes | length)] == $codes) | $at]
  else [range(length) as $at | select(.[$at:$at + ($part | length)] == $part) | $at] end;
def index($part): indices($part)[0];
def rindex($part): indices($part)[-1];
def in(whole): . as $key | whole | has($key);
def inside(whole): . as $part | whole | contains($part);
def transpose: [range(map(length) | max // 0) as $at | map(.[$at])];
def leaf_paths: paths(scalars);
def tostream: def events($path):
  if (type == "array" or type == "object") and length > 0
  then keys_unsorted as $keys | ($keys[] as $key | .[$key] | events($path + [$key])), [$path + $keys[-1:]]
  else [$path, .] end; events([]);
def IN(values): . as $own | any(values; . == $own);
def IN(source; values): any(source | IN(values); .);
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);
def debug: (["DEBUG:", .] | tojson + "\n" | stderr | empty), .;
def debug(message): (message | debug | empty), .;
def halt_error($status): (if type != "string" then tojson + "\n" end | stderr | empty), halt($status);
def halt_error: halt_error(5);
def @json: tojson;
def @csv: map(if type == "string" then "\"\(. / "\"" | join_texts("\"\""))\"" end) | join(",");
def @tsv: map(if type == "string" then reduce (["\\", "\\\\"], ["\t", "\\t"], ["\n", "\\n"], ["\r", "\\r"]) as [$from, $to] (.; . / $from | join_texts($to)) end) | join("\t");
