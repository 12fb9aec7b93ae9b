-- A Wireshark dissector for MetaRoCE 1.0 (chapter 8), over UDP, direct Ethernet and ESUN.
-- Of a packet in PSP it shows what is not encrypted.
-- To use it: tshark -X lua_script:metaroce.lua -r a.pcap

local metaroce = Proto("metaroce", "MetaRoCE")
local esun = Proto("metaroce_esun", "ESUN header before MetaRoCE")
metaroce.prefs.check_mcrc = Pref.bool("Check the mCRC", true, "Long captures load faster without")

local FIRST_PORT, LAST_PORT = 2766, 3021
local FIRST_PSP_PORT, LAST_PSP_PORT = 1000, 1255
local ETHERTYPE_DIRECT, ETHERTYPE_ESUN = 0x88b6, 0xfc0e
local BASE_BYTES, MCRC_BYTES, VECTOR_BYTES = 12, 4, 32
local ECHO_REQUEST, ECHO_RESPONSE, FRAGMENT, HELLO = 0, 1, 0x4d46, 0x4d48
local DATAGRAM, RECEIPT = 0x4d44, 0x4d52
local PSP_BYTES, ICV_BYTES, PSP_PDU, PSP_HANDSHAKE = 16, 16, 253, 254
-- The header length, crypt offset and flags in the one form of PSP that metaroce sends.
local PSP_FIXED_FIELDS = "\1\0\1"
local HELLO_VERSION = 2
local OUT_OF_ORDER, HRNR, BRNR = 0x01, 0x20, 0x40

-- Table 8.1: each opcode's name, and the headers behind the base header.
local opcodes = {
  [0xc0] = { "Send", "meth" },
  [0xc1] = { "Send with Immediate Present", "meth", "immdt" },
  [0xc2] = { "Write with Immediate Present", "meth", "reth", "immdt" },
  [0xc3] = { "Send with Invalidate", "meth", "ieth" },
  [0xc4] = { "Send Last", "meth" },
  [0xc6] = { "Write", "meth", "reth" },
  [0xc7] = { "Write with Immediate", "meth", "reth" },
  [0xcc] = { "Read Request", "meth", "reth" },
  [0xcd] = { "Read Request with Immediate Present", "meth", "reth", "immdt" },
  [0xcf] = { "Read Response", "meth" },
  [0xd0] = { "RNR-Cancel", "cancel" },
  [0xd1] = { "Ack", "ack" },
  [0xd2] = { "Atomic Ack", "meth", "atomic_ack" },
  [0xd3] = { "Reserved atomic", "meth", "atomic" },
  [0xd4] = { "FetchAdd", "meth", "atomic" },
  [0xd5] = { "CmpSwap", "meth", "atomic" },
  [0xd6] = { "Reserved atomic", "meth", "atomic" },
  [0xd7] = { "Reserved atomic", "meth", "atomic" },
  [0xde] = { "Reliable Control", "meth", "control" },
  [0xdf] = { "Unreliable Control", "control" },
}
local opcode_names = {}
for code, opcode in pairs(opcodes) do opcode_names[code] = opcode[1] end

local statuses = {
  [0x00] = "In order", [OUT_OF_ORDER] = "SACK", [0x60] = "Flow NAK",
  [0x61] = "Invalid Request NAK", [0x62] = "Address Invalid NAK", [0x63] = "Operational NAK",
}
for backoff = 0, 31 do statuses[HRNR + backoff], statuses[BRNR + backoff] = "HRNR", "BRNR" end
for status = 0, 255 do statuses[status] = statuses[status] or "Reserved NAK" end -- §8.5.6

local control_types = {
  [ECHO_REQUEST] = "Echo request", [ECHO_RESPONSE] = "Echo response", [HELLO] = "Hello",
  [FRAGMENT] = "Fragment", [DATAGRAM] = "Datagram", [RECEIPT] = "Receipt",
}
local echo_errors = {
  [0] = "None", [1] = "Unknown QP", [3] = "Unknown tag", [4] = "Wrong source address",
  [5] = "Wrong destination address", [6] = "Flow unsupported",
}

local psp_contents = { [PSP_PDU] = "PDU", [PSP_HANDSHAKE] = "Handshake" }

local fields, headers = {}, {}

local function declare(kind, key, ...) fields[key] = ProtoField[kind]("metaroce." .. key, ...) end

-- Each row is a field: its name, label, offset and size in bytes, and how to show it.
local function header(key, title, bytes, rows)
  declare("none", key, title)
  for _, row in ipairs(rows) do
    row.field = key == "base" and row[1] or key .. "." .. row[1]
    if row.flag then
      declare("bool", row.field, row[2], 8, nil, row.flag)
    else
      declare("uint" .. 8 * row[4], row.field, row[2], row.hex and base.HEX or base.DEC, row.names,
        row.mask)
    end
  end
  headers[key] = { bytes = bytes, rows = rows }
end

header("base", "Base header", BASE_BYTES, {
  { "opcode", "Opcode", 0, 1, hex = true, names = opcode_names },
  { "version", "Version", 2, 2, mask = 0xf000 },
  { "flow", "Flow ID", 2, 2, mask = 0x0fff },
  { "dst_qp", "Destination QP", 4, 4 },
  { "src_qp", "Source QP", 8, 4 },
})
header("meth", "Data header (METH)", 20, {
  { "fsn", "FSN", 0, 2 },
  { "una", "UNA", 2, 2 },
  { "tag", "Tag", 4, 1 },
  { "ack_request", "Ack request (A)", 5, 1, flag = 0x80 },
  { "retransmission", "Retransmission (R)", 5, 1, flag = 0x40 },
  { "timeout", "Timeout (T)", 5, 1, flag = 0x20 },
  { "padding", "Padding bytes", 5, 1, mask = 0x0f },
  { "posn", "POSN", 6, 2 },
  { "csn", "CSN", 8, 2 },
  { "msn", "MSN", 10, 2 },
  { "rate_gbps", "Desired rate (Gbit/s)", 12, 4 },
  { "timestamp", "Transmit timestamp", 16, 4 },
})
header("reth", "Read and write header (RETH)", 16, {
  { "address", "Address", 0, 8, hex = true },
  { "key", "R_Key", 8, 4, hex = true },
  { "length", "Message length", 12, 4 },
})
header("immdt", "Immediate data (ImmDt)", 4, { { "value", "Immediate", 0, 4, hex = true } })
header("ieth", "Invalidate header (IETH)", 4, { { "key", "R_Key", 0, 4, hex = true } })
header("atomic", "Atomic header (AtomicETH)", 28, {
  { "address", "Address", 0, 8, hex = true },
  { "key", "R_Key", 8, 4, hex = true },
  { "swap_or_add", "Swap or add data", 12, 8 },
  { "compare", "Compare data", 20, 8 },
})
header("atomic_ack", "Atomic ack header (AtomicAckETH)", 8, { { "original", "Original", 0, 8 } })
header("ack", "Ack header (SAETH)", 20, {
  { "ce_count", "CE marks (CNP)", 0, 1, mask = 0x0f },
  { "tag", "Tag", 1, 1 },
  { "cumulative_fsn", "Cumulative FSN", 2, 2 },
  { "max_fsn", "Max FSN", 4, 2 },
  { "status", "Status", 6, 1, hex = true, names = statuses },
  { "cdmsn", "CDMSN", 8, 2 },
  { "active_ports", "Active ports", 10, 2, hex = true },
  { "rate_gbps", "Rate hint (Gbit/s), or flow count in a flow NAK", 14, 2 },
  { "timestamp", "Echoed timestamp", 16, 4 },
})
header("cancel", "RNR-Cancel header", 8, {
  { "flows", "Flows available", 0, 1 },
  { "tag", "Tag", 1, 1 },
  { "posted_csn", "Posted CSN", 2, 2 },
  { "rate_gbps", "Rate hint (Gbit/s)", 6, 2 },
})
header("control", "Control header", 8, {
  { "type", "Type", 0, 2, names = control_types },
  { "id", "Response identifier", 2, 2 },
  { "timestamp", "Timestamp", 4, 4 },
})
header("echo", "Echo header", 8, {
  { "tag", "Tag", 0, 1 },
  { "error", "Error state", 1, 1, names = echo_errors },
  { "flows", "Supported flows", 2, 2 },
  { "active_ports", "Active ports", 6, 2, hex = true },
})
-- As in transport/wire/hello.h.
header("hello", "Hello, of the metaroce library", 48, {
  { "version", "Version", 0, 1 },
  { "connected", "Connected", 1, 1, flag = 0x01 },
  { "gone", "Gone", 1, 1, flag = 0x02 },
  { "wants_answer", "Wants an answer", 1, 1, flag = 0x04 },
  { "declares_padding", "Declares padding", 1, 1, flag = 0x08 },
  { "holds_writes", "Holds writes", 1, 1, flag = 0x10 },
  { "marks_solicited", "Marks solicited messages", 1, 1, flag = 0x20 },
  { "about_mtu", "About the MTU", 1, 1, flag = 0x40 },
  { "planes", "Planes", 2, 1 },
  { "device", "Device", 4, 8, hex = true },
  { "challenge", "Challenge", 12, 8, hex = true },
  { "response", "Response", 20, 8, hex = true },
  { "wire_number", "Wire number", 28, 4 },
  { "peer_wire_number", "Peer's wire number", 32, 4 },
  { "expected_msn", "Expected MSN", 36, 2 },
  { "expected_csn", "Expected CSN", 38, 2 },
  { "mtu", "MTU", 40, 2 },
  { "max_responses", "Most responses", 42, 2 },
  { "receive_capacity", "Receive capacity", 44, 4 },
})
-- As in transport/wire/datagram.h.
header("datagram", "Datagram, of the metaroce library", 20, {
  { "stream", "Stream", 0, 4, hex = true },
  { "sequence", "Sequence number", 4, 4 },
  { "q_key", "Q_Key", 8, 4, hex = true },
  { "immediate", "Immediate", 12, 4, hex = true },
  { "length", "Message length", 16, 2 },
  { "behind", "Earlier datagrams that may come again", 18, 1 },
  { "has_immediate", "Has an immediate", 19, 1, flag = 0x01 },
  { "solicited", "Solicited", 19, 1, flag = 0x02 },
  { "wants_receipt", "Wants a receipt", 19, 1, flag = 0x04 },
})
header("receipt", "Receipt, of the metaroce library", 12, {
  { "stream", "Stream", 0, 4, hex = true },
  { "next", "Next datagram", 4, 4 },
  { "capacity", "Capacity in packets", 8, 2 },
  { "gap", "A later datagram was discarded", 10, 1, flag = 0x01 },
})
-- As in base/net/psp_header.h.
header("psp", "PSP header", PSP_BYTES, {
  { "next_header", "Next header", 0, 1, names = psp_contents },
  { "header_length", "Header length (8 bytes each, after the first 8)", 1, 1 },
  { "crypt_offset", "Crypt offset", 2, 1, mask = 0x3f },
  { "version", "Version", 3, 1, mask = 0x3c },
  { "spi", "SPI", 4, 4, hex = true },
  { "iv", "IV", 8, 8, hex = true },
})
declare("uint32", "psp.encrypted_length", "Encrypted length")
declare("bytes", "psp.encrypted", "Encrypted payload")
declare("bytes", "psp.icv", "ICV")
declare("ipv6", "hello.host", "Address of a plane")
declare("uint16", "hello.max_payload", "Largest payload")
declare("uint32", "ack.backoff_us", "RNR backoff (microseconds)")
declare("bytes", "ack.fsn_vector", "FSN bit vector")
declare("bytes", "ack.rnr_vector", "RNR bit vector")
declare("uint16", "ack.delivered", "Delivered FSN")
declare("uint16", "ack.refused", "Refused FSN")
declare("bytes", "payload", "Payload")
declare("uint32", "payload_length", "Payload length")
declare("bytes", "padding", "Padding")
declare("uint32", "mcrc", "mCRC", base.HEX)
metaroce.fields = fields

local function problem(name, text, group)
  return ProtoExpert.new("metaroce." .. name, text, group, expert.severity.ERROR)
end
local bad_mcrc = problem("bad_mcrc", "Wrong mCRC", expert.group.CHECKSUM)
local too_short = problem("too_short", "Too short for its headers", expert.group.MALFORMED)
local unknown = problem("unknown", "Unknown opcode or version", expert.group.PROTOCOL)
metaroce.experts = { bad_mcrc, too_short, unknown }

local band, bxor, rshift = bit.band, bit.bxor, bit.rshift
local crc_table = {}
for byte = 0, 255 do
  local crc = byte
  for _ = 1, 8 do crc = bxor(rshift(crc, 1), band(crc, 1) == 1 and 0xedb88320 or 0) end
  crc_table[byte] = crc
end
-- What CRC-32 holds once it has taken in a message and then its own right value.
local RESIDUE = bxor(0xdebb20e3, 0)

-- The length of the first PDU in `bytes`, if it ends in a right mCRC.
local function sealed_length(bytes)
  local crc, byte = bxor(0xffffffff, 0), string.byte
  for i = 1, #bytes do
    crc = bxor(rshift(crc, 8), crc_table[band(bxor(crc, byte(bytes, i)), 0xff)])
    if crc == RESIDUE and i >= BASE_BYTES + MCRC_BYTES then return i end
  end
end

local function starts_like_pdu(bytes, offset)
  local opcode, _, version = bytes:byte(offset + 1, offset + 3)
  return version ~= nil and rshift(opcode, 5) == 6 and rshift(version, 4) == 0
end

-- With GSO or GRO one datagram holds several PDUs, all but the last of one size. Where no mCRC
-- shows that size, the second is found by the QP numbers of the first.
local function segment_size(bytes)
  local at = BASE_BYTES + MCRC_BYTES
  while true do
    at = bytes:find(bytes:sub(5, BASE_BYTES), at + 1, true)
    if not at then return nil end
    if at % 4 == 1 and starts_like_pdu(bytes, at - 5) then return at - 5 end
  end
end

local function starts_like_psp(bytes, offset)
  return psp_contents[bytes:byte(offset + 1)] ~= nil
    and bytes:sub(offset + 2, offset + 4) == PSP_FIXED_FIELDS
end

-- Ciphertext may look like the start of a header, so a second one must also have the first's SPI,
-- or be the last, or have a third behind it. The SPI and the IV's high half suffice alone.
local function psp_segment_size(bytes, total)
  local least, spi = PSP_BYTES + ICV_BYTES, bytes:sub(5, 8)
  local same = #bytes > least and bytes:find(bytes:sub(5, 12), least + 5, true)
  local limit = same and same - 5 or total
  local at = least + 1
  while true do
    at = bytes:find(PSP_FIXED_FIELDS, at + 1, true)
    local size = at and at - 2
    if not size or size >= limit or size + least > total then return limit end
    if size % 4 == 0 and starts_like_psp(bytes, size) and (bytes:sub(size + 5, size + 8) == spi
      or total <= 2 * size or starts_like_psp(bytes, 2 * size)) then
      return size
    end
  end
end

-- One PDU being read: `at` moves up to `stop`, and `values` has the numbers read so far.
local Reader = {}
Reader.__index = Reader

function Reader:take(count)
  self.at = self.at + count
  return self.tvb(self.at - count, count)
end

function Reader:left() return self.stop - self.at end

-- Returns the header's subtree, or nothing if there is no room for it.
function Reader:header(key)
  local layout = headers[key]
  if self:left() < layout.bytes then return nil end
  local range = self:take(layout.bytes)
  local tree = self.tree:add(fields[key], range)
  for _, row in ipairs(layout.rows) do
    local part, mask = range(row[3], row[4]), row.mask or row.flag
    tree:add(fields[row.field], part)
    if row[4] <= 4 then self.values[row.field] = mask and band(part:uint(), mask) or part:uint() end
  end
  return tree
end

-- Bit 0 of the first big-endian word stands for the FSN after the cumulative one (§8.5.9).
function Reader:vector(name, member)
  local bytes = math.min(VECTOR_BYTES, self:left() - self:left() % 4)
  if bytes == 0 then return end
  local range = self:take(bytes)
  local tree = self.tree:add(fields[name], range)
  for index = 0, 8 * bytes - 1 do
    local word = range(4 * rshift(index, 5), 4)
    if band(rshift(word:uint(), index % 32), 1) == 1 then
      tree:add(fields[member], word, (self.values["ack.cumulative_fsn"] + 1 + index) % 0x10000)
    end
  end
end

function Reader:rest_of_ack(tree)
  local status = self.values["ack.status"]
  local backoff = status % 32
  local kind = status - backoff
  if (kind == HRNR or kind == BRNR) and backoff < 16 then
    tree:add(fields["ack.backoff_us"], backoff == 0 and 0 or bit.lshift(5, backoff)):set_generated()
  end
  if status == OUT_OF_ORDER or kind == BRNR then self:vector("ack.fsn_vector", "ack.delivered") end
  if kind == BRNR then self:vector("ack.rnr_vector", "ack.refused") end
end

function Reader:rest_of_control()
  local kind = self.values["control.type"]
  if kind == ECHO_REQUEST or kind == ECHO_RESPONSE then return self:header("echo") ~= nil end
  if kind == DATAGRAM then return self:header("datagram") ~= nil end
  if kind == RECEIPT then return self:header("receipt") ~= nil end
  local hello = kind == HELLO and self:left() > 0 and self.tvb(self.at, 1):uint() == HELLO_VERSION
    and self:header("hello")
  for _ = 1, hello and self.values["hello.planes"] or 0 do
    if self:left() < 16 then return false end
    hello:add(fields["hello.host"], self:take(16))
  end
  if hello and self:left() >= 4 then
    hello:add(fields["hello.max_payload"], self:take(4):range(0, 2))
  end
  return true
end

-- Reads all behind the base header, and returns whether it was there. `missing` bytes before the
-- mCRC were not captured.
function Reader:body(opcode, missing)
  for index = 2, #opcode do
    local tree = self:header(opcode[index])
    if not tree then return false end
    if opcode[index] == "ack" then self:rest_of_ack(tree) end
  end
  if opcode[2] == "control" and not self:rest_of_control() then return false end
  if opcode[2] == "meth" or opcode[2] == "control" then
    local length = self:left() + missing - (self.values["meth.padding"] or 0)
    local declared = self.values["datagram.length"] or 0
    if length < declared then return false end
    length = self.values["datagram.length"] or length
    self.values.payload_length = length
    self.tree:add(fields.payload_length, length):set_generated()
    local shown = math.min(length, self:left())
    if shown > 0 then self.tree:add(fields.payload, self:take(shown)) end
  end
  if self:left() > 0 then self.tree:add(fields.padding, self:take(self:left())) end
  return true
end

local function summarize(v)
  local name = statuses[v["ack.status"]] or control_types[v["control.type"]]
  if v["ack.status"] == 0 or not name then name = opcode_names[v.opcode] or "Unknown opcode" end
  local text = ("%s QP %d>%d flow %d"):format(name, v.src_qp, v.dst_qp, v.flow)
  if v["meth.fsn"] then
    text = text .. (" FSN %d tag %d MSN %d POSN %d"):format(v["meth.fsn"], v["meth.tag"],
      v["meth.msn"], v["meth.posn"])
    for _, flag in ipairs({ "ack_request", "retransmission", "timeout" }) do
      if v["meth." .. flag] ~= 0 then text = text .. " " .. flag:sub(1, 1):upper() end
    end
  elseif v["ack.status"] then
    text = text .. (" cumulative %d max %d"):format(v["ack.cumulative_fsn"], v["ack.max_fsn"])
  elseif v["datagram.sequence"] then
    text = text .. (" sequence %.0f"):format(v["datagram.sequence"])
  elseif v["receipt.next"] then
    return text .. (" next %.0f"):format(v["receipt.next"])
  end
  return text .. (v.payload_length and (", %d bytes"):format(v.payload_length) or "")
end

-- Adds the PDU of `size` bytes at `offset`, of which the capture may hold only the start. Returns
-- its summary.
local function dissect_pdu(tvb, root, offset, size, has_mcrc)
  local captured = math.min(size, tvb:len() - offset)
  local tree = root:add(metaroce, tvb(offset, captured))
  local body = size - (has_mcrc and MCRC_BYTES or 0)
  local reader = setmetatable({
    tvb = tvb, tree = tree, at = offset, stop = offset + math.min(body, captured), values = {},
  }, Reader)
  local problems = ""
  local function complain(about, text)
    tree:add_proto_expert_info(about)
    problems = problems .. " [" .. text .. "]"
  end

  local whole = reader:header("base")
  if whole then
    local opcode = reader.values.version == 0 and opcodes[reader.values.opcode]
    if opcode then
      whole = reader:body(opcode, math.max(0, body - captured))
    else
      complain(unknown, "unknown")
    end
  end
  if not whole and captured == size then complain(too_short, "too short") end
  if has_mcrc and captured == size and body >= BASE_BYTES then
    tree:add_le(fields.mcrc, tvb(offset + body, MCRC_BYTES))
  end
  local summary = (reader.values.opcode and summarize(reader.values) or "MetaRoCE") .. problems
  tree:append_text(", " .. summary)
  return summary, tree
end

local function set_columns(pinfo, info, size, total)
  if size < total then info = ("%s (first of %d)"):format(info, math.ceil(total / size)) end
  pinfo.cols.protocol = "MetaRoCE"
  pinfo.cols.info = info
end

local function dissect(tvb, pinfo, root, has_mcrc, may_be_batch)
  local bytes, total = tvb:raw(), tvb:reported_len()
  local check = has_mcrc and metaroce.prefs.check_mcrc
  local sealed = check and sealed_length(bytes)
  local size = may_be_batch and (sealed or segment_size(bytes)) or total
  local info = nil
  for offset = 0, #bytes - 1, size do
    local length = math.min(size, total - offset)
    local summary, tree = dissect_pdu(tvb, root, offset, length, has_mcrc)
    if check and offset + length <= #bytes then
      if offset > 0 then sealed = sealed_length(bytes:sub(offset + 1, offset + length)) end
      if sealed ~= length then
        tree:add_proto_expert_info(bad_mcrc)
        summary = summary .. " [wrong mCRC]"
      end
    end
    info = info or summary
  end
  set_columns(pinfo, info, size, total)
  return #bytes
end

-- As dissect_pdu(), for a PSP packet.
local function dissect_psp_packet(tvb, root, offset, size)
  local captured = math.min(size, tvb:len() - offset)
  local tree = root:add(metaroce, tvb(offset, captured))
  local reader = setmetatable({
    tvb = tvb, tree = tree, at = offset, stop = offset + captured, values = {},
  }, Reader)
  local length, summary = size - PSP_BYTES - ICV_BYTES, "PSP"
  if length < 0 then
    tree:add_proto_expert_info(too_short)
  elseif reader:header("psp") then
    tree:add(fields["psp.encrypted_length"], length):set_generated()
    local shown = math.min(length, reader:left())
    if shown > 0 then tree:add(fields["psp.encrypted"], reader:take(shown)) end
    if captured == size then tree:add(fields["psp.icv"], reader:take(ICV_BYTES)) end
    summary = ("PSP %s SPI 0x%s, %d bytes encrypted"):format(
      psp_contents[reader.values["psp.next_header"]] or "packet",
      bit.tohex(reader.values["psp.spi"]), length)
  end
  tree:append_text(", " .. summary)
  return summary
end

-- Returns whether the UDP payload was PSP.
local function try_psp(tvb, pinfo, root)
  local bytes, total = tvb:raw(), tvb:reported_len()
  if total < PSP_BYTES + ICV_BYTES or not starts_like_psp(bytes, 0) then return false end
  local size, info = psp_segment_size(bytes, total), nil
  for offset = 0, #bytes - 1, size do
    local summary = dissect_psp_packet(tvb, root, offset, math.min(size, total - offset))
    info = info or summary
  end
  set_columns(pinfo, info, size, total)
  return true
end

-- Wireshark's own dissectors for the ports from PSP's, which still get all but our packets.
local displaced = {}

-- Other protocols use some of these ports and this EtherType too.
function metaroce.dissector(tvb, pinfo, root)
  if tvb:len() == 0 then return 0 end
  local port = pinfo.match_uint
  local over_udp = port ~= ETHERTYPE_DIRECT
  if over_udp and try_psp(tvb, pinfo, root) then return tvb:len() end
  if port >= FIRST_PSP_PORT and port <= LAST_PSP_PORT then
    return displaced[port] and displaced[port]:call(tvb, pinfo, root) or 0
  end
  if pinfo.dst_port ~= FIRST_PORT and not starts_like_pdu(tvb:raw(), 0) then return 0 end
  return dissect(tvb, pinfo, root, over_udp, over_udp)
end

metaroce:register_heuristic("udp", function(tvb, pinfo, root)
  if tvb:len() == 0 then return false end
  if try_psp(tvb, pinfo, root) then return true end
  if not starts_like_pdu(tvb:raw(), 0) then return false end
  local usual = pinfo.dst_port >= FIRST_PORT and pinfo.dst_port <= LAST_PORT
  if not usual and not sealed_length(tvb:raw()) then return false end
  dissect(tvb, pinfo, root, true, true)
  return true
end)

local esun_fields = {}
for index, row in ipairs({
  { "revision", "Revision", 0xc0000000 }, { "label_valid", "Label valid", 0x20000000 },
  { "class", "Class", 0x1c000000 }, { "ecn", "ECN", 0x03000000 },
  { "label", "Flow label", 0x00ffff00 }, { "ttl", "TTL", 0xf0 }, { "user", "User bits", 0x0c },
}) do
  esun_fields[index] = ProtoField.uint32("metaroce_esun." .. row[1], row[2], base.DEC, nil, row[3])
end
esun.fields = esun_fields

function esun.dissector(tvb, pinfo, root)
  if tvb:len() <= 4 then return 0 end
  local tree = root:add(esun, tvb(0, 4))
  for _, field in ipairs(esun_fields) do tree:add(field, tvb(0, 4)) end
  return 4 + dissect(tvb(4):tvb(), pinfo, root, true, false)
end

local udp_ports = DissectorTable.get("udp.port")
for port = FIRST_PORT, LAST_PORT do
  if port == FIRST_PORT or not udp_ports:get_dissector(port) then udp_ports:add(port, metaroce) end
end
for port = FIRST_PSP_PORT, LAST_PSP_PORT do
  displaced[port] = udp_ports:get_dissector(port)
  udp_ports:add(port, metaroce)
end
DissectorTable.get("ethertype"):add(ETHERTYPE_DIRECT, metaroce)
DissectorTable.get("ethertype"):add(ETHERTYPE_ESUN, esun)
