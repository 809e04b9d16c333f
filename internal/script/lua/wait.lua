-- Enters or refreshes a waiter's entry and, in the same step, says whether its
-- turn has come, so that no release can fall between the two.
-- KEYS: the name.
-- ARGV: side, waiter, ticket (0 for the one drawn now), callers, mode, life,
--   the highest ticket that the waiter knows, tickets to draw (0 or 1), slots wanted.
-- Reply: {status, highest ticket, ms until the answer may change,
--   1 if the holder is another client that will call nobody, free slots...}.
local key, id, mode = KEYS[1], ARGV[2], ARGV[5]
local _, waiters = queue_of(key)

local highest = math.max(tonumber(redis.call('HGET', waiters, 'highest') or 0), tonumber(ARGV[7])) + tonumber(ARGV[8])
enqueue(key, id, ARGV[3] == '0' and highest or ARGV[3], ARGV[4], mode, tonumber(ARGV[6]))
redis.call('HSET', waiters, 'highest', highest)

local first, value = head(key), redis.pcall('GET', key)
local marker = marked(value)
if marker and marker.id ~= first.id and (marker.id == id or may_pass(first, marker)) then
  -- An earlier waiter has turned up since the marker was left.
  redis.call('DEL', key)
  value, marker = false, nil
end

local function not_yet(wait)
  local foreign = value and not (type(value) == 'string' and string.find(value, '^q1'))
  return {refusal(key, value, mode), highest, wait + 1, foreign and 1 or 0}
end

-- A crashed holder calls nobody. Its seat may be the last long before the key's present expiry.
local function next_expiry()
  local soonest = is_shared(value)
    and redis.call('ZRANGEBYSCORE', (seats_of(key)), now() + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  return soonest and tonumber(soonest) - now() or redis.call('PTTL', key)
end

local offer
if marker then
  offer = marker.id == id and ''
elseif not value or value == first.mode then
  offer = vacancy(key, value)
end
if not offer then return not_yet(next_expiry()) end

if first.id ~= id then
  if not value or first.expiry > now() + MARKER_LIFE then call(key, offer, false) end
  return not_yet(math.min(first.expiry - now(), MARKER_LIFE))
end

reserve(key, first)
if not limit_of(mode) then return {1, highest, 0, 0} end
return {1, highest, 0, 0, unpack(free_slots(key, limit_of(mode), 0, tonumber(ARGV[9])))}
