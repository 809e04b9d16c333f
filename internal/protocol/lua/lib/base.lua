-- What most scripts need: the node's time, markers, and the calls of a merged script.

-- The time in milliseconds. It is read once, so a script sees a single instant.
local millis
local function now()
  if not millis then
    local time = redis.call('TIME')
    millis = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return millis
end

-- The waiter that a marker names, or nil for any other value.
local function marked(value)
  if type(value) ~= 'string' then return end
  local ticket, id = string.match(value, '^q1next:(%d+):(%x+)$')
  return ticket and {id = id, ticket = ticket}
end

-- Runs a merged script's calls, each with one key and `width` arguments. An
-- error becomes the reply of its own call, so it does not fail the others.
local function each_call(width, run)
  local replies, all_done = {}, true
  for i = 1, #KEYS do
    local last = i * width + 1
    local ok, reply = pcall(run, i, KEYS[i], unpack(ARGV, last - width + 1, last))
    if not ok then reply = {err = type(reply) == 'table' and reply.err or tostring(reply)} end
    replies[i], all_done = reply, all_done and reply == DONE
  end
  return all_done and DONE or replies
end
