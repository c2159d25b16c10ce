#pragma once

#include <string_view>

namespace softtpu::fuzz {

// Gives the bytes to the parser of that name. Returns if it accepts them, or refuses them as bad
// input; whatever it throws is a finding.
void Parse(std::string_view parser, std::string_view bytes);

}  // namespace softtpu::fuzz
