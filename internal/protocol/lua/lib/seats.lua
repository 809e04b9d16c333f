-- Shared locks. The key holds the mode, and a sorted set holds each seat with
-- its expiry. A reader's seat is its token. A semaphore's seat is a slot
-- number, and a hash gives that slot's token.

-- The most by which two expiries that one script has set can differ.
local EXPIRY_SLACK = 100

local function seats_of(key)
  return side .. 'holders:' .. key, side .. 'slots:' .. key
end

local function limit_of(mode)
  return type(mode) == 'string' and tonumber(string.match(mode, '^q1semaphore:(%d+)$') or '')
end

local function is_shared(value)
  return value == 'q1readers' or limit_of(value)
end

-- Whether the key's seats are in this client's side keys, which always expire
-- with it. A client that splits the key into another prefix and name has other
-- side keys. If both shared the key, either could delete it under the other's readers.
local function is_seated_here(key)
  local left = redis.call('PTTL', (seats_of(key)))
  return left >= 0 and math.abs(left - redis.call('PTTL', key)) <= EXPIRY_SLACK
end

-- The key's value. One whose seats are elsewhere reads as another client's lock.
local function value_of(key)
  local value = redis.pcall('GET', key)
  return is_shared(value) and not is_seated_here(key) and 'seated elsewhere' or value
end

local function seat_of(token, slot)
  return slot == '' and token or slot
end

local function expiry_of(key, seat)
  return tonumber(redis.call('ZSCORE', (seats_of(key)), seat) or 0)
end

-- The expiry of the token's seat, or nil if it has none.
local function seat_expiry(key, token, slot)
  local expiry, _, slots = expiry_of(key, seat_of(token, slot)), seats_of(key)
  if expiry > now() and (slot == '' or redis.call('HGET', slots, slot) == token) then return expiry end
end

local function expire_at(key, expiry, has_slots)
  local holders, slots = seats_of(key)
  redis.call('PEXPIREAT', key, expiry)
  redis.call('PEXPIREAT', holders, expiry)
  if has_slots then redis.call('PEXPIREAT', slots, expiry) end
end

-- Makes the keys last exactly as long as the longest seat, so that a reader
-- with a short TTL does not cut the others' short.
local function fit(key, has_slots)
  local holders, slots = seats_of(key)
  local expiry = redis.call('ZRANGE', holders, '-1', '-1', 'WITHSCORES')[2] or 0
  if tonumber(expiry) <= now() then return redis.call('DEL', key, holders, slots) end
  expire_at(key, expiry, has_slots)
end

-- Adds a seat to a key that is free, has a marker, or has this mode.
local function sit(key, value, token, ttl, mode, slot)
  local holders, slots = seats_of(key)
  if value ~= mode then
    -- Where an ACL forbids the side keys, this fails before the key is written.
    redis.call('EXISTS', holders, slots)
    redis.call('SET', key, mode, 'PX', ttl)
    -- Seats that outlived their key may have let a writer in, so they are void.
    redis.call('DEL', holders, slots)
  end
  redis.call('ZADD', holders, now() + ttl, seat_of(token, slot))
  if slot == '' then
    redis.call('ZREMRANGEBYSCORE', holders, '0', now())
  else
    redis.call('HSET', slots, slot, token)
  end
  fit(key, slot ~= '')
end

-- It deletes before it adds, which a node that is out of memory requires.
local function stand_up(key, token, slot)
  local holders, slots = seats_of(key)
  if slot == '' then
    redis.call('ZREM', holders, token)
  else
    redis.call('HDEL', slots, slot)
    -- Slots that were used stay at the low end, where free ones are looked for.
    redis.call('ZADD', holders, '0', slot)
  end
  fit(key, slot ~= '')
  pcall(call, key, slot, true)
end
