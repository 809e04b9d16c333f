-- Finding a semaphore's free slots.

-- Up to `want` free slots, and how many more there are. Nodes with the same
-- seats give the same answer, and different values of `from` spread rivals out.
local function free_slots(key, limit, from, want)
  local holders, free = seats_of(key), {}
  local spent, used = redis.call('ZCOUNT', holders, '0', now()), redis.call('ZCARD', holders)
  local vacant = limit - used + spent
  if spent > 0 then
    local first = from % math.max(1, spent - want + 1)
    free = redis.call('ZRANGE', holders, first, math.min(first + want, spent) - 1)
  end
  for step = 0, limit - 1 do
    if #free >= math.min(want, vacant) or (#free > 0 and step > 16 * want) then break end
    local slot = tostring((from + step) % limit)
    if not redis.call('ZSCORE', holders, slot) then free[#free + 1] = slot end
  end
  return free, vacant - #free
end

-- The slot to offer the next holder of a key with that value ('' if any or
-- none will do), or nil if there is no room.
local function vacancy(key, value)
  if limit_of(value) then return free_slots(key, limit_of(value), 0, 1)[1] end
  if not value or value == 'q1readers' then return '' end
end

local function call_if_vacant(key, value)
  local offer = vacancy(key, value)
  if offer then call(key, offer, true) end
end
