#pragma once

#include <cstdint>
#include <string_view>

// A zip file is its members, each a local header and data, then a central directory with one entry for
// each, then an end record. Numbers that do not fit 32 bits are all ones, and stand in a zip64 extra field
// or a zip64 end record, to which a locator just before the end record points.
namespace tensorgraft::zip {

constexpr std::string_view localSignature = "PK\3\4";
constexpr std::string_view entrySignature = "PK\1\2";
constexpr std::string_view endSignature = "PK\5\6";
constexpr std::string_view end64Signature = "PK\6\6";
constexpr std::string_view locatorSignature = "PK\6\7";

constexpr std::int64_t localHeaderBytes = 30;
constexpr std::int64_t entryBytes = 46;
constexpr std::int64_t endBytes = 22;
constexpr std::int64_t end64Bytes = 56;
constexpr std::int64_t locatorBytes = 20;

constexpr std::uint16_t zip64Field = 1;
constexpr std::int64_t seeZip64 = 0xffffffff;

} // namespace tensorgraft::zip
