-- Takes a reader's seat or a semaphore's slot, unless an earlier caller waits.
-- KEYS: the name. ARGV: side, token, ttl, mode, slot, turn...
-- Reply: 1, or {status, 0, free slots to try instead...}.
local key, token, ttl, mode, slot = KEYS[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
local turn = read_turn()

-- Our own entry must not hide the first of the other waiters.
if turn then redis.call('ZREM', (queue_of(key)), turn.id) end
local rival = head(key)
if turn then move_up(turn) end

local value = redis.pcall('GET', key)
local marker = turn and marked(value)
if value and value ~= mode and not (marker and may_pass(turn, marker)) then
  return {refusal(key, value, mode), 0}
end
if rival and not marker and not (turn and may_pass(turn, rival)) then
  -- A dead waiter must lapse even if all who come after it give up at once.
  local offer = rival.expiry > now() + MARKER_LIFE and vacancy(key, value)
  if offer then call(key, offer, true) end
  return {0, 0}
end
if value == mode and slot ~= '' and is_taken(key, slot) then
  return {0, 0, unpack(free_slots(key, limit_of(mode), tonumber(slot), 8))}
end

sit(key, token, ttl, mode, slot)
if rival and head(key).id == rival.id then
  local offer = vacancy(key, mode)
  if offer then call(key, offer, true) end
end
return 1
