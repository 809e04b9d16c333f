-- Takes a reader's seat or a semaphore's slot, unless an earlier caller waits.
-- KEYS: a name for each call. ARGV: side, then for each call: token, ttl, mode, slot, turn.
-- Reply: done, or for each call: done or {status, 0[, free slots not listed, free slots...]}.
local OFFERS = 16

local function take_among_others(key, token, ttl, mode, slot, turn)
  local value, first = value_of(key), head(key)
  local marker = turn and marked(value)
  if value and value ~= mode and not (marker and may_pass(turn, marker)) then
    return {refusal(key, value, mode), 0}
  end

  -- The caller's own entry must not hide the first of the other waiters.
  local rival = first
  if first and turn and first.id == turn.id then
    local second = redis.call('ZRANGE', (queue_of(key)), '1', '1', 'WITHSCORES')
    rival = second[1] and tonumber(turn.ticket) > tonumber(first.ticket) and {id = second[1], ticket = second[2]}
  end
  if rival and not marker and not (turn and may_pass(turn, rival)) then
    -- A dead waiter must lapse even if all who come after it give up at once.
    if rival == first and not was_called(first) then call_if_vacant(key, value) end
    return {REFUSED, 0}
  end
  if value == mode and slot ~= '' and expiry_of(key, slot) > now() then
    local free, more = free_slots(key, limit_of(mode), tonumber(slot), OFFERS)
    return {REFUSED, 0, more, unpack(free)}
  end

  sit(key, value, token, ttl, mode, slot)
  if turn then
    move_up(key, turn)
    first = head(key)
  end
  if first and first.id ~= turn.id and not was_called(first) then call_if_vacant(key, mode) end
  return DONE
end

-- One look at all the side keys settles the usual case, in which none exists.
local side_keys, holders_prefix, slots_prefix, queue_prefix = {}, side .. 'holders:', side .. 'slots:', side .. 'queue:'
for i = 1, #KEYS do
  side_keys[2 * i - 1], side_keys[2 * i] = holders_prefix .. KEYS[i], queue_prefix .. KEYS[i]
end
local all_unused = redis.call('EXISTS', unpack(side_keys)) == 0

local expiries = {}
return each_call(5, function(i, key, token, ttl, mode, slot, turn)
  local holders, queue = side_keys[2 * i - 1], side_keys[2 * i]
  local unused = all_unused or redis.call('EXISTS', holders, queue) == 0
  if not (unused and redis.call('SET', key, mode, 'NX', 'PX', ttl)) then
    return take_among_others(key, token, ttl, mode, slot, read_turn(turn))
  end
  expiries[ttl] = expiries[ttl] or string.format('%.0f', now() + ttl)
  redis.call('ZADD', holders, expiries[ttl], seat_of(token, slot))
  redis.call('PEXPIRE', holders, ttl)
  if slot ~= '' then
    local slots = slots_prefix .. key
    redis.call('HSET', slots, slot, token)
    redis.call('PEXPIRE', slots, ttl)
  end
  return DONE
end)
