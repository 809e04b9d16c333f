-- The fence counter. It stays text, because Lua's numbers are not exact up to 2^63.
local function read_counter()
  local counter = redis.call('GET', side .. 'fence') or '0'
  if not string.find(counter, '^%d+$') then error('the fence counter is not a number') end
  return counter
end

local function is_less(a, b)
  return #a < #b or (#a == #b and a < b)
end
