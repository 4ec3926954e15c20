#pragma once

#include <CLI/CLI.hpp>
#include <charconv>
#include <functional>
#include <string>

#include "cli/command_line.hpp"
#include "cli/duration.hpp"
#include "cli/report.hpp"
#include "cli/secrets.hpp"
#include "cli/typed.hpp"

// What the program adds to CLI11. Only for arguments.cpp, because CLI11 is slow to compile.
namespace latchkey::cli {

/// An option with one value. `take` sees each use, in order.
inline CLI::Option* add_value(CLI::App& app, const std::string& names, const std::string& type,
                              const std::string& help,
                              const std::function<void(std::string)>& take) {
  return app.add_option(names)
      ->description(help)
      ->type_name(type)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each(take);
}

/// For text that is used exactly as it is given.
template <class Target>
CLI::Option* add_exact_text(CLI::App& app, const std::string& names, const std::string& type,
                            Target& target, const std::string& help) {
  return add_value(app, names, type, help,
                   [&target](std::string text) { target = std::move(text); });
}

template <class Target>
CLI::Option* add_text(CLI::App& app, const std::string& names, const std::string& type,
                      Target& target, const std::string& help) {
  return add_value(app, names, type, help,
                   [&target](const std::string& text) { target = clean(text); });
}

inline std::string last_name(const std::string& names) {
  return names.substr(names.rfind(',') + 1);
}

template <class Target>
CLI::Option* add_duration(CLI::App& app, const std::string& names, Target& target,
                          const std::string& help,
                          decltype(parse_duration)* parse = parse_duration) {
  return add_value(app, names, "DURATION", help, [names, &target, parse](const std::string& text) {
    refuse_if_secret(text);
    target = parse(last_name(names), clean(text));
  });
}

// CLI11's own conversion reads 010 as eight.
template <class Target>
CLI::Option* add_number(CLI::App& app, const std::string& names, Target& target, int low, int high,
                        const std::string& help) {
  return add_value(app, names, "N", help, [=, &target](const std::string& typed) {
    const std::string text = clean(typed);
    int number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{} || end != text.data() + text.size() || number < low || number > high) {
      fail_usage(last_name(names) + ' ' + quote_argument(typed) + " is not a whole number from " +
                 std::to_string(low) + " to " + std::to_string(high));
    }
    target = number;
  });
}

/// CLI11 is given only the options, so it can't show the rest by itself.
class HelpFormatter final : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string usage) : usage_{std::move(usage)} {}
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: latchkey " + usage_ + '\n';
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_items_expected_max() == 0 ? "" : ' ' + option->get_type_name();
  }

 private:
  std::string usage_;
};

inline OptionSyntax syntax_of(const CLI::App& app) {
  OptionSyntax syntax;
  for (const CLI::Option* option : app.get_options()) {
    const bool takes_value = option->get_items_expected_max() > 0;
    for (const std::string& name : option->get_snames()) syntax['-' + name] = takes_value;
    for (const std::string& name : option->get_lnames()) syntax["--" + name] = takes_value;
  }
  return syntax;
}

}  // namespace latchkey::cli
