-- Shared locks. The key holds the mode, and a sorted set holds each seat with
-- its expiry. A reader's seat is its token. A semaphore's seat is a slot
-- number, and a hash gives that slot's token. Needs call.lua.

local function seats_of(key)
  return side .. 'holders:' .. key, side .. 'slots:' .. key
end

local function limit_of(mode)
  return type(mode) == 'string' and tonumber(string.match(mode, '^q1semaphore:(%d+)$') or '')
end

local function is_shared(value)
  return value == 'q1readers' or limit_of(value)
end

local function seat_of(token, slot)
  return slot == '' and token or slot
end

local function is_taken(key, seat)
  return tonumber(redis.call('ZSCORE', (seats_of(key)), seat) or 0) > now()
end

local function is_ours(key, token, mode, slot)
  local _, slots = seats_of(key)
  return redis.pcall('GET', key) == mode and is_taken(key, seat_of(token, slot))
    and (slot == '' or redis.call('HGET', slots, slot) == token)
end

-- Makes the keys last exactly as long as the longest seat.
local function fit(key)
  local holders, slots = seats_of(key)
  local expiry = tonumber(redis.call('ZRANGE', holders, -1, -1, 'WITHSCORES')[2] or 0)
  if expiry <= now() then return redis.call('DEL', key, holders, slots) end
  for _, each in ipairs({key, holders, slots}) do redis.call('PEXPIREAT', each, expiry) end
end

local function sit(key, token, ttl, mode, slot)
  local holders, slots = seats_of(key)
  -- Fails before any write where an ACL forbids the side keys.
  redis.call('EXISTS', holders, slots)
  if redis.call('GET', key) ~= mode then
    redis.call('SET', key, mode, 'PX', ttl)
    -- Seats that outlived their key may have let a writer in: they are void.
    redis.call('DEL', holders, slots)
  end
  redis.call('ZADD', holders, now() + ttl, seat_of(token, slot))
  if slot == '' then
    redis.call('ZREMRANGEBYSCORE', holders, 0, now())
  else
    redis.call('HSET', slots, slot, token)
  end
  fit(key)
end

-- It deletes before it adds, which a node that is out of memory requires.
local function stand_up(key, token, slot)
  local holders, slots = seats_of(key)
  if slot == '' then
    redis.call('ZREM', holders, token)
  else
    redis.call('HDEL', slots, slot)
    -- Slots that were used stay at the low end, where free ones are looked for.
    redis.call('ZADD', holders, 0, slot)
  end
  fit(key)
  pcall(call, key, slot, true)
end

-- Up to `want` free slots. Nodes with the same seats give the same answer,
-- and different values of `from` spread contenders out.
local function free_slots(key, limit, from, want)
  local holders, free = seats_of(key), {}
  local spent = redis.call('ZCOUNT', holders, 0, now())
  if spent > 0 then
    local first = from % math.max(1, spent - want + 1)
    free = redis.call('ZRANGE', holders, first, math.min(first + want, spent) - 1)
  end
  if redis.call('ZCARD', holders) == limit then return free end
  for step = 0, limit - 1 do
    if #free >= want or (#free > 0 and step > 4 * want) then break end
    local slot = tostring((from + step) % limit)
    if not redis.call('ZSCORE', holders, slot) then free[#free + 1] = slot end
  end
  return free
end

-- The slot to offer the next holder of a key with that value ('' if any or
-- none will do), or nil if there is no room.
local function vacancy(key, value)
  if limit_of(value) then return free_slots(key, limit_of(value), 0, 1)[1] end
  if not value or value == 'q1readers' then return '' end
end
