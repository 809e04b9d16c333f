-- Reads what a handshake needs, and tries commands without changing anything.
-- ARGV: side, then the commands to try, with $ for a key that does not exist.
-- Reply: {time in ms or 0, witness, fence counter, why side keys cannot be read, denied commands...}.
local function text(reply)
  return type(reply) == 'string' and reply or ''
end
local function failure(reply)
  return type(reply) == 'table' and reply.err or ''
end

local scratch = side .. 'nothing'
local has_time, time = pcall(now)
local reply = {
  has_time and time or 0,
  text(redis.pcall('GET', side .. 'witness')),
  text(redis.pcall('GET', side .. 'fence')),
  failure(redis.pcall('GET', scratch)),
}
for i = 2, #ARGV do
  local words = {}
  for word in string.gmatch(ARGV[i], '%S+') do words[#words + 1] = word == '$' and scratch or word end
  local complaint = failure(redis.pcall(unpack(words)))
  if string.find(complaint, "can't run") or string.find(complaint, 'to run') or string.find(complaint, '[Uu]nknown.* command') then
    reply[#reply + 1] = words[1]
  end
end
return reply
