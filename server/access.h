#pragma once

// Who may call the server.

#include "http.h"
#include "server.h"

namespace tw::server {

bool is_loopback(const std::string& host);

/// Refuses what another site's page sends. For a site that is trusted, it adds the headers of CORS.
void check_site(const httplib::Request& request, httplib::Response& response,
                const ServerOptions& options);
void check_key(const httplib::Request& request, const ServerOptions& options);

}  // namespace tw::server
