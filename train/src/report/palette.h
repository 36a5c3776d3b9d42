#pragma once

#include <array>
#include <string_view>

/// After Okabe and Ito, whose colours stay apart with the common kinds of colour blindness.
namespace lockstep::train::report {

struct Colour {
  std::string_view fill;
  std::string_view ink = "#111";  ///< For text on it.
};

namespace colour {
inline constexpr Colour blue{"#0072b2", "#fff"};
inline constexpr Colour sky{"#56b4e9"};
inline constexpr Colour green{"#009e73"};
inline constexpr Colour orange{"#e69f00"};
inline constexpr Colour light_orange{"#f7cd79"};
inline constexpr Colour red{"#d55e00"};
inline constexpr Colour purple{"#cc79a7"};
inline constexpr Colour black{"#222", "#fff"};
inline constexpr Colour dark_grey{"#8a8a8a"};
inline constexpr Colour grey{"#d9d9d9"};
}  // namespace colour

/// For runs and for ranks.
inline constexpr std::array distinct_colours = {colour::blue,   colour::orange,   colour::green,
                                                colour::purple, colour::black,    colour::sky,
                                                colour::red,    colour::dark_grey};

}  // namespace lockstep::train::report
