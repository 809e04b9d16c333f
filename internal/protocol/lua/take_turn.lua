-- Takes every key or none, for a caller whose turn it is. It may overwrite markers.
-- KEYS: the names, sorted.
-- ARGV: side, token, ttl, turn, index of the key that it queued for, reservation's id and life.
-- Reply: done, or {status, index of the first key that is taken}.
local token, ttl, turn, queued = ARGV[2], ARGV[3], read_turn(ARGV[4]), KEYS[ARGV[5] + 1]
local reservation, reserve_for = ARGV[6], ARGV[7]

local function is_available(key, value)
  local marker = marked(value)
  if not marker then return not value end
  if marker.id == reservation then return true end
  -- Tickets of different names do not compare. Ticket 0 is a rival's reservation.
  if key ~= queued then return marker.ticket ~= '0' end
  return may_pass(turn, marker)
end

local blocker
for i, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  if not is_available(key, value) then
    if refusal(key, value, '') == DATA then return {DATA, i - 1} end
    blocker = blocker or i
  end
end

if blocker then
  -- Only the names that sort before the blocker are reserved, so two such
  -- callers never wait for each other.
  for i = 1, reserve_for == '0' and 0 or blocker - 1 do
    redis.call('SET', KEYS[i], 'q1next:0:' .. reservation, 'PX', reserve_for)
  end
  return {REFUSED, blocker - 1}
end

for _, key in ipairs(KEYS) do redis.call('SET', key, token, 'PX', ttl) end
pcall(move_up, queued, turn)
return DONE
