#pragma once

#include <cstdint>

namespace lockstep::data {

/// The instructions that we read, under the names that Python's pickletools gives them.
enum class PickleOp : uint8_t {
  proto = 0x80,
  frame = 0x95,
  stop = '.',
  mark = '(',
  none = 'N',
  binfloat = 'G',
  newtrue = 0x88,
  newfalse = 0x89,
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  long1 = 0x8a,
  binstring = 'T',
  short_binstring = 'U',
  binbytes = 'B',
  short_binbytes = 'C',
  binbytes8 = 0x8e,
  bytearray8 = 0x96,
  binunicode = 'X',
  short_binunicode = 0x8c,
  binunicode8 = 0x8d,
  empty_tuple = ')',
  tuple = 't',
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  empty_list = ']',
  append = 'a',
  appends = 'e',
  empty_dict = '}',
  setitem = 's',
  setitems = 'u',
  binput = 'q',
  long_binput = 'r',
  memoize = 0x94,
  binget = 'h',
  long_binget = 'j',
  global = 'c',
  stack_global = 0x93,
  reduce = 'R',
  build = 'b',

  // Only among any objects.
  pop = '0',
  pop_mark = '1',
  decimal_int = 'I',  ///< INT
  long4 = 0x8b,
  empty_set = 0x8f,
  additems = 0x90,
  frozenset = 0x91,
  obj = 'o',
  newobj = 0x81,
  newobj_ex = 0x92,
  binpersid = 'Q',
};

}  // namespace lockstep::data
