-- Tells each name's first waiter to look again, as the key's expiry has moved.
-- KEYS: the names. ARGV: side.
for _, key in ipairs(KEYS) do
  local first = head(key)
  if first then redis.pcall('PUBLISH', side .. 'wake:' .. first.id, '!:' .. key) end
end
return 1
