-- Enters or refreshes a waiter's entry and, in the same step, says whether its
-- turn has come. A release between the two would call nobody.
-- KEYS: the name.
-- ARGV: side, entry (with ticket 0 for the newest), the highest ticket that the waiter
--   knows, tickets to draw (0 or 1), slots wanted, where to look for them.
-- Reply: {status, highest ticket, ms until the answer may change, 1 if the holder
--   will call nobody, 1 if the waiter is first, the next waiter's ticket or 0
--   [, free slots not listed, free slots...]}.
local key, entry = KEYS[1], read_entry(ARGV[2])
local queue, waiters = queue_of(key)

-- Tickets come from the nodes. From a client's clock, a slow one would starve all others.
local highest = math.max(tonumber(redis.call('HGET', waiters, 'highest') or 0), tonumber(ARGV[3])) + ARGV[4]
if entry.ticket == '0' then entry.ticket = highest end
enqueue(key, entry)
redis.call('HSET', waiters, 'highest', highest)

local first, value = head(key), value_of(key)
local marker = marked(value)
if marker and marker.id ~= first.id and (marker.id == entry.id or may_pass(first, marker)) then
  -- An earlier waiter has turned up since the marker was left.
  redis.call('DEL', key)
  value, marker = false, nil
end

local function not_yet(wait)
  local foreign = value and not (type(value) == 'string' and string.find(value, '^q1'))
  return {refusal(key, value, entry.mode), highest, wait + 1, foreign and 1 or 0, first.id == entry.id and 1 or 0, 0}
end

-- A crashed holder calls nobody. Its seat may lapse long before the key does.
local function next_expiry()
  local soonest = is_shared(value)
    and redis.call('ZRANGEBYSCORE', (seats_of(key)), now() + 1, '+inf', 'WITHSCORES', 'LIMIT', '0', '1')[2]
  return soonest and tonumber(soonest) - now() or redis.call('PTTL', key)
end

local offer
if marker then
  offer = marker.id == entry.id and ''
elseif not value or value == first.mode then
  offer = vacancy(key, value)
end
if not offer then return not_yet(next_expiry()) end

if first.id ~= entry.id then
  if not value or not was_called(first) then call(key, offer, false) end
  return not_yet(math.min(first.expiry - now(), first.marker_life))
end

if marker or not value then mark(key, first) end
local rival = entry.mode ~= '' and tonumber(redis.call('ZRANGE', queue, '1', '1', 'WITHSCORES')[2] or 0) or 0
if not limit_of(entry.mode) then return {DONE, highest, 0, 0, 1, rival} end
local free, more = free_slots(key, limit_of(entry.mode), tonumber(ARGV[6]), tonumber(ARGV[5]))
return {DONE, highest, 0, 0, 1, rival, more, unpack(free)}
