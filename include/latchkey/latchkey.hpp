#pragma once

#include <latchkey/async.hpp>
#include <latchkey/client.hpp>
#include <latchkey/error.hpp>
#include <latchkey/event.hpp>
#include <latchkey/fence.hpp>
#include <latchkey/inspect.hpp>
#include <latchkey/lock.hpp>
#include <latchkey/run_once.hpp>
