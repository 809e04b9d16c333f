-- Replaces the witness, unless somebody else has changed it since it was read.
-- A new witness gets its time here: this command may arrive after a further loss.
-- ARGV: side, the value that was read, id, time (0 for now), the remaining fields.
local value = redis.pcall('GET', side .. 'witness')
if (type(value) == 'string' and value or '') ~= ARGV[2] then return REFUSED end
local since = ARGV[4] == '0' and string.format('%.0f', now()) or ARGV[4]
redis.call('SET', side .. 'witness', ARGV[3] .. ' ' .. since .. ' ' .. ARGV[5])
return DONE
