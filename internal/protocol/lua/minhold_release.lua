-- Releases a claim when its minimum hold ends. The note of that time keeps a
-- late arrival from restarting the hold. Expiries only come closer
-- here, so a repeat changes nothing.
-- KEYS: the names. ARGV: side, the claim's id, ms left by the client's clock, token, mode, slot.
local note, left, token, mode, slot = side .. 'minhold:' .. ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5], ARGV[6]
local ending = redis.pcall('GET', note)
if type(ending) == 'string' then
  left = math.min(left, ending - now())
  redis.call('DEL', note)
end

local function shorten(key)
  if mode == '' then
    if redis.pcall('GET', key) ~= token then return false end
    if left < redis.call('PTTL', key) then redis.call('PEXPIRE', key, left) end
    return true
  end
  local expiry = value_of(key) == mode and seat_expiry(key, token, slot)
  if not expiry then return false end
  local holders, seat = seats_of(key), seat_of(token, slot)
  redis.call('ZREM', holders, seat)
  redis.call('ZADD', holders, math.min(expiry, now() + left), seat)
  fit(key, slot ~= '')
  return true
end

local status = DONE
for _, key in ipairs(KEYS) do
  if not shorten(key) then
    status = redis.call('PTTL', key) == -1 and DATA or math.min(status, REFUSED)
  elseif left <= 0 then
    pcall(call, key, slot, true)
  else
    -- The first waiter would otherwise sleep until the old expiry.
    local first = head(key)
    if first then redis.pcall('PUBLISH', side .. 'wake:' .. first.id, '!:' .. key) end
  end
end
return status
