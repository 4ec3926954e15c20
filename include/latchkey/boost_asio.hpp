#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/query.hpp>
#include <boost/asio/require.hpp>
#include <boost/system/system_error.hpp>

#include <latchkey/detail/asio/client.hpp>

namespace latchkey {
namespace detail {
LATCHKEY_DETAIL_ASIO_TRAITS(BoostAsioTraits, ::boost::asio, ::boost::system::system_error);
}

/// latchkey's asynchronous calls for Boost.Asio, with completion tokens. Its members are those of
/// detail::BasicAsioClient, in detail/asio/client.hpp.
using BoostAsioClient = detail::BasicAsioClient<detail::BoostAsioTraits>;

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
