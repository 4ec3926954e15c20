#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <asio/any_io_executor.hpp>
#include <asio/associated_cancellation_slot.hpp>
#include <asio/associated_executor.hpp>
#include <asio/async_result.hpp>
#include <asio/bind_executor.hpp>
#include <asio/error.hpp>
#include <asio/execution_context.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/post.hpp>
#include <asio/query.hpp>
#include <asio/require.hpp>
#include <asio/system_error.hpp>

#include <latchkey/detail/asio/client.hpp>

namespace latchkey {
namespace detail {
LATCHKEY_DETAIL_ASIO_TRAITS(AsioTraits, ::asio, ::asio::system_error);
}

/// latchkey's asynchronous calls for standalone Asio, with completion tokens. Its members are those
/// of detail::BasicAsioClient, in detail/asio/client.hpp.
using AsioClient = detail::BasicAsioClient<detail::AsioTraits>;

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
