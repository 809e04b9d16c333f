-- Calling the next waiter. A name's queue is a sorted set of waiters by ticket.
-- Beside it, a hash gives each waiter's "<expiry> <callers> <mode>".
local side, MARKER_LIFE = ARGV[1], 250

local millis
local function now()
  if not millis then
    local time = redis.call('TIME')
    millis = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return millis
end

local function queue_of(key)
  return side .. 'queue:' .. key, side .. 'waiters:' .. key
end

local function dequeue(key, id)
  local queue, waiters = queue_of(key)
  redis.call('ZREM', queue, id)
  redis.call('HDEL', waiters, id)
  if redis.call('EXISTS', queue) == 0 then redis.call('DEL', waiters) end
end

-- The first waiter that has not lapsed. An ACL may hide the queue: then there is none.
local function head(key)
  local queue, waiters = queue_of(key)
  while true do
    local first = redis.pcall('ZRANGE', queue, 0, 0, 'WITHSCORES')
    if not (first and first[1]) then return end
    local expiry, callers, mode = string.match(redis.call('HGET', waiters, first[1]) or '0 0 ', '(%d+) (%d+) (.*)')
    if tonumber(expiry) > now() then
      return {id = first[1], ticket = first[2], expiry = tonumber(expiry), callers = callers, mode = mode}
    end
    dequeue(key, first[1])
  end
end

local function reserve(key, waiter)
  redis.call('SET', key, 'q1next:' .. waiter.ticket .. ':' .. waiter.id, 'NX', 'PX', MARKER_LIFE)
end

-- Tells the first waiter to come, if the key admits its mode. It lapses with
-- its marker unless it answers. With alert, those behind it are told to look
-- again by then, at most once in a marker's life.
local function call(key, slot, alert)
  local first, value = head(key), redis.call('GET', key)
  if not first or (value and value ~= first.mode) then return end
  local queue, waiters = queue_of(key)
  local lapse = now() + MARKER_LIFE
  reserve(key, first)
  redis.call('HSET', waiters, first.id, math.min(first.expiry, lapse) .. ' ' .. first.callers .. ' ' .. first.mode)
  redis.pcall('PUBLISH', side .. 'wake:' .. first.id, slot .. ':' .. key)
  if alert and tonumber(redis.call('HGET', waiters, 'alerted') or 0) <= now() then
    redis.call('HSET', waiters, 'alerted', lapse)
    for _, id in ipairs(redis.call('ZRANGE', queue, 1, 16)) do
      redis.pcall('PUBLISH', side .. 'wake:' .. id, '!:' .. key)
    end
  end
end
