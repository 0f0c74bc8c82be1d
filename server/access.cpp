#include "access.h"

#include <arpa/inet.h>
#include <strings.h>

namespace tw::server {
namespace {

/// "[::1]:80" gives "::1", and "a.example:80" gives "a.example".
std::string without_port(const std::string& host) {
  return host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                               : host.substr(0, host.find(':'));
}

bool is_origin_of(const std::string& origin, const std::string& host) {
  return origin == "http://" + host || origin == "https://" + host;
}

/// Its time does not tell how much of a guess was right.
bool equals_in_secret(std::string_view guess, std::string_view secret) {
  size_t differences = guess.size() ^ secret.size();
  for (size_t at = 0; at < secret.size(); ++at)
    differences |= static_cast<unsigned char>(secret[at] ^ (at < guess.size() ? guess[at] : 0));
  return differences == 0;
}

}  // namespace

bool is_loopback(const std::string& host) {
  in_addr four{};
  in6_addr six{};
  return host == "localhost" ||
         (inet_pton(AF_INET, host.c_str(), &four) == 1 &&
          ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET) ||
         (inet_pton(AF_INET6, host.c_str(), &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six));
}

void check_site(const httplib::Request& request, httplib::Response& response,
                const ServerOptions& options) {
  const std::string host = request.get_header_value("Host");
  const std::string origin = request.get_header_value("Origin");
  // A site can point its own name at this machine, and its pages then count as ours.
  const auto names_host = [&](const std::string& trusted) { return is_origin_of(trusted, host); };
  if (is_loopback(options.host) && !host.empty() && !is_loopback(without_port(host)) &&
      std::ranges::none_of(options.origins, names_host))
    throw HttpError(
        403, fmt::format("'{}' is no name of this server. --allow-origin can make it one", host));
  if (contains(options.origins, origin)) {
    response.set_header("Access-Control-Allow-Origin", origin);
    response.set_header("Access-Control-Allow-Headers",
                        request.get_header_value("Access-Control-Request-Headers"));
    response.set_header("Vary", "Origin");
    return;
  }
  // A link to the chat page may come from anywhere.
  const std::string site = request.path == "/" ? "" : request.get_header_value("Sec-Fetch-Site");
  if (origin.empty() ? site.ends_with("-site") : !is_origin_of(origin, host))
    throw HttpError(403,
                    "another site's page may not call this server, unless --allow-origin names it");
}

void check_key(const httplib::Request& request, const ServerOptions& options) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string given = request.get_header_value("Authorization");
  if (options.api_key && (strncasecmp(given.c_str(), kScheme.data(), kScheme.size()) != 0 ||
                          !equals_in_secret(given.substr(kScheme.size()), *options.api_key)))
    throw HttpError(401, "the API key is missing or wrong. Send it as 'Authorization: Bearer KEY'");
}

}  // namespace tw::server
