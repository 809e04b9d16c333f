-- Describes a name, and writes nothing.
-- KEYS: the name. ARGV: side.
-- Reply: {status, ms left (negative if absent), start of the value, waiting callers,
--   then token, ms left and slot (-1 for a reader) for each seat}.
local key = KEYS[1]
local left = redis.call('PTTL', key)
if left == -1 or (left >= 0 and redis.call('TYPE', key).ok ~= 'string') then return {-1, left, '', 0} end

local value = left >= 0 and redis.call('GETRANGE', key, 0, 511) or ''
local reply = {1, left, value, 0}

local _, waiters = queue_of(key)
for _, entry in ipairs(redis.pcall('HVALS', waiters) or {}) do
  local expiry, callers = string.match(entry, '(%d+) (%d+) ')
  if expiry and tonumber(expiry) > now() then reply[4] = reply[4] + tonumber(callers) end
end

if is_shared(value) then
  local holders, slots = seats_of(key)
  local seats = redis.call('ZRANGEBYSCORE', holders, now() + 1, '+inf', 'WITHSCORES')
  for i = 1, #seats, 2 do
    local slot = limit_of(value) and tonumber(seats[i])
    reply[#reply + 1] = slot and (redis.call('HGET', slots, seats[i]) or '') or seats[i]
    reply[#reply + 1] = tonumber(seats[i + 1]) - now()
    reply[#reply + 1] = slot or -1
  end
end
return reply
