#include "support/request_log.hpp"

#include <cctype>
#include <stdexcept>

namespace support {
namespace {

/// Undoes MONITOR's quoting of `"set" "a\x00\n"`.
Command unquote(std::string_view text) {
  constexpr std::string_view kEscapes = "nrtab";
  constexpr std::string_view kEscaped = "\n\r\t\a\b";
  Command words;
  bool inside = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"') {
      inside = !inside;
      if (inside) words.emplace_back();
      continue;
    }
    if (!inside) continue;
    if (c == '\\') {
      c = text.at(++i);
      if (c == 'x') {
        c = static_cast<char>(std::stoi(std::string{text.substr(i + 1, 2)}, nullptr, 16));
        i += 2;
      } else if (const auto escape = kEscapes.find(c); escape != std::string_view::npos) {
        c = kEscaped[escape];
      }
    }
    words.back() += c;
  }
  return words;
}

}  // namespace

RequestLog::RequestLog(const RedisServer& server) : server_{server}, monitor_{server.connect()} {
  monitor_.call({"MONITOR"});
}

std::vector<Command> RequestLog::take() {
  const std::string marker = "end of the request log";
  server_.call({"ECHO", marker});

  std::vector<Command> requests;
  for (;;) {
    // A line reads: <time> [<db> <source>] "<word>" "<word>"...
    const std::string line = checked({"MONITOR"}, monitor_.receive()).text;
    const auto words = line.find("] \"");
    const std::string source = line.substr(0, words);
    Command request = unquote(line.substr(words));
    if (request.back() == marker) return requests;
    if (source.ends_with(" lua") || source.find(" unix:") != std::string::npos) continue;
    for (char& c : request[0]) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    requests.push_back(std::move(request));
  }
}

std::vector<std::string> RequestLog::take_names() {
  std::vector<std::string> names;
  for (Command& request : take()) names.push_back(std::move(request[0]));
  return names;
}

}  // namespace support
