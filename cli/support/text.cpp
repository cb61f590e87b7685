#include "cli/support/text.hpp"

#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

namespace kukri::cli {
namespace {

/// Whether the whole of the text is one number.
template <class Number>
bool read_number(std::string_view text, Number& number) {
  const std::string word = normalized(text);
  const char* const end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, number);
  return error == std::errc{} && stop == end;
}

}  // namespace

std::string normalized(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  std::string word(text.substr(0, text.find_last_not_of(kSpaces) + 1));
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return word;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    pieces.push_back(normalized(text.substr(start, end - start)));
    start = end + 1;
  }
  return pieces;
}

int parse_integer(std::string_view text, int least) {
  int number = 0;
  if (!read_number(text, number) || number < least) {
    fail("'{}' is not a whole number from {} to {}", text, least, std::numeric_limits<int>::max());
  }
  return number;
}

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> words;
  const auto add = [&](const std::string& word) {
    if (words.size() == kMaxListSize) fail("'{}' has more than {} values", text, kMaxListSize);
    words.push_back(word);
  };
  for (const std::string& item : split(text, ',')) {
    const std::vector<std::string> range = split(item, ':');
    if (range.size() == 1 || item.find_first_of("0123456789") != 0) {
      add(item);
      continue;
    }
    if (range.size() > 3) fail("'{}' is not a range: write start:end:step", item);
    const int start = parse_integer(range[0], 0);
    const int end = parse_integer(range[1], 0);
    const int step = range.size() > 2 ? parse_integer(range[2]) : 1;
    if (end < start) fail("the range '{}' ends before it starts", item);
    for (int64_t number = start; number <= end; number += step) add(std::to_string(number));
  }
  return words;
}

double parse_real(std::string_view text) {
  double number = 0;
  if (!read_number(text, number) || std::isnan(number) || std::abs(number) > std::numeric_limits<float>::max()) {
    fail("'{}' is not a number in the range of f32", text);
  }
  return number;
}

bool parse_bool(std::string_view text) {
  const std::string word = normalized(text);
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  fail("'{}' is not one of true, false, 1, 0", text);
}

std::string joined(const std::string& first, const char* separator, const std::string& second) {
  return first + (first.empty() || second.empty() ? "" : separator) + second;
}

std::string in_prose(const std::vector<std::string>& words, const char* conjunction) {
  if (words.size() == 1) return words.front();
  return fmt::format("{} {} {}", fmt::join(words.begin(), words.end() - 1, ", "), conjunction, words.back());
}

}  // namespace kukri::cli
