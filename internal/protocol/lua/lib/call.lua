-- Calling the next waiter. A name's queue is a sorted set of waiters by ticket.
-- Beside it, a hash gives each waiter's "<expiry> <callers> <mode>".
local MARKER_LIFE = 250

local function queue_of(key)
  return side .. 'queue:' .. key, side .. 'waiters:' .. key
end

local function dequeue(key, id)
  local queue, waiters = queue_of(key)
  redis.call('ZREM', queue, id)
  if redis.call('EXISTS', queue) == 0 then return redis.call('DEL', waiters) end
  redis.call('HDEL', waiters, id, 'marker:' .. id)
end

-- The first waiter that has not lapsed. A frozen process still counts as a
-- subscriber, so only the node's clock can tell that a waiter is gone. Where an
-- ACL hides the queue, there is no waiter.
local function head(key)
  local queue, waiters = queue_of(key)
  while true do
    local first = redis.pcall('ZRANGE', queue, '0', '0', 'WITHSCORES')
    if not (first and first[1]) then return end
    local id = first[1]
    local fields = redis.call('HMGET', waiters, id, 'marker:' .. id)
    local expiry, callers, mode = string.match(fields[1] or '0 0 ', '(%d+) (%d+) (.*)')
    if tonumber(expiry) > now() then
      -- A marker of one fixed life would always lapse before a distant waiter's attempt.
      local marker_life = tonumber(fields[2] or MARKER_LIFE)
      return {id = id, ticket = first[2], expiry = tonumber(expiry), callers = callers, mode = mode, marker_life = marker_life}
    end
    dequeue(key, id)
  end
end

-- A marker names the waiter and never holds its token. If it did, it would
-- count as a vote, and the late release of a failed attempt could delete a lock.
local function mark(key, waiter)
  redis.call('SET', key, 'q1next:' .. waiter.ticket .. ':' .. waiter.id, 'PX', waiter.marker_life)
end

local function was_called(waiter)
  return waiter.expiry <= now() + waiter.marker_life
end

-- Tells the first waiter to come, if the key admits its mode. Its entry lapses
-- with the marker unless it answers. With alert, the waiters behind it are told
-- to look again by then, at most once in a marker's life.
local function call(key, slot, alert)
  local first, value = head(key), redis.call('GET', key)
  if not first or (value and value ~= first.mode) then return end
  local queue, waiters = queue_of(key)
  local lapse = now() + first.marker_life
  if not value then mark(key, first) end
  redis.call('HSET', waiters, first.id, math.min(first.expiry, lapse) .. ' ' .. first.callers .. ' ' .. first.mode)
  redis.pcall('PUBLISH', side .. 'wake:' .. first.id, slot .. ':' .. key)
  if alert and tonumber(redis.call('HGET', waiters, 'alerted') or 0) <= now() then
    local behind = redis.call('ZRANGE', queue, '1', '16')
    if behind[1] then redis.call('HSET', waiters, 'alerted', now() + MARKER_LIFE) end
    for _, id in ipairs(behind) do redis.pcall('PUBLISH', side .. 'wake:' .. id, '!:' .. key) end
  end
end

-- Calls the next waiter of each key that has just been deleted. One look at all
-- the queues settles the usual case, in which nobody waits.
local function call_all(keys)
  local queues, prefix = {}, side .. 'queue:'
  for i = 1, #keys do queues[i] = prefix .. keys[i] end
  local queued = redis.pcall('EXISTS', unpack(queues))
  for i = 1, type(queued) == 'number' and queued > 0 and #keys or 0 do
    if #keys == queued or redis.call('EXISTS', queues[i]) == 1 then pcall(call, keys[i], '', true) end
  end
end
