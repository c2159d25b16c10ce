// Launches, and the transfers of their host callbacks.
#include <algorithm>
#include <cstring>
#include <utility>

#include "abi/pjrt/calls.h"
#include "abi/pjrt/handles.h"

namespace softtpu::pjrt {

// The client fills it from one thread at a time, and then destroys it.
struct CopyToDeviceStream {
  Storage data;
  EventRef filled;
  int64_t received = 0;
};

namespace {

template <class Info>
const Info& FindChannel(const std::vector<Info>& callbacks, int64_t channel) {
  const auto found = std::ranges::find(callbacks, channel, &Info::channel_id);
  if (found == callbacks.end())
    throw InvalidArgument("The launch was given no host callback for channel {}.", channel);
  return *found;
}

class Callbacks final : public HostLink {
 public:
  // The client's lists last only until Execute returns.
  Callbacks(const ExecuteOptions& options, size_t device) {
    if (options.num_send_ops > 0)
      sends_.assign(options.send_callbacks[device],
                    options.send_callbacks[device] + options.num_send_ops);
    if (options.num_recv_ops > 0)
      receives_.assign(options.recv_callbacks[device],
                       options.recv_callbacks[device] + options.num_recv_ops);
  }

  void Send(int64_t channel, const Type& /*type*/, const Storage& data) override {
    const SendCallbackInfo& info = FindChannel(sends_, channel);
    Chunk chunk = {data.data(), static_cast<size_t>(data.bytes()),
                   [](void* /*data*/, void* owner) { delete static_cast<Storage*>(owner); },
                   new Storage(data)};
    CallClient([&](CallbackError* make_error) {
      return info.send_callback(&chunk, make_error, chunk.size, true, info.user_arg);
    });
  }

  void Receive(int64_t channel, const Type& /*type*/, const Storage& data) override {
    const RecvCallbackInfo& info = FindChannel(receives_, channel);
    const auto filled = std::make_shared<softtpu::Event>();
    if (data.bytes() == 0) filled->Finish();
    info.recv_callback(new CopyToDeviceStream{data, filled}, info.user_arg);
    if (const softtpu::Event::Outcome& failure = filled->Await()) throw softtpu::Error(*failure);
  }

 private:
  std::vector<SendCallbackInfo> sends_;
  std::vector<RecvCallbackInfo> receives_;
};

}  // namespace

void LoadedExecutable_Execute::Run() {
  if (executable->deleted) throw InvalidArgument("The executable has been deleted.");
  const softtpu::Executable& compiled = *executable->compiled;
  std::span<Device* const> devices = executable->devices;
  if (execute_device != nullptr) devices = {&execute_device, 1};
  // All of its devices may be on other hosts.
  if (devices.empty() && num_devices == 0 && !compiled.options().portable) return;
  if (devices.empty() || devices.size() != num_devices) {
    throw InvalidArgument("The launch has arguments for {} devices, and the executable runs on {}.",
                          num_devices, devices.size());
  }
  const bool has_callbacks =
      options != nullptr && options->num_send_ops + options->num_recv_ops > 0;
  std::vector<Call> calls(num_devices);
  for (size_t d = 0; d < num_devices; ++d) {
    calls[d].device = devices[d]->id();
    calls[d].arguments.resize(num_args);
    for (size_t i = 0; i < num_args; ++i) calls[d].arguments[i] = &argument_lists[d][i]->buffer;
    if (has_callbacks) calls[d].host = std::make_unique<Callbacks>(*options, d);
  }
  const bool lists_kept =
      options != nullptr && options->header.struct_size >= sizeof(ExecuteOptions);
  const EventRef done = executable->client->open_slice.Execute(
      compiled, calls,
      lists_kept ? options->non_donatable_input_indices.span() : std::span<const int64_t>());
  // The client gets all the handles, or none.
  const size_t count = compiled.results().size();
  size_t buffers = 0;
  size_t events = 0;
  try {
    for (; buffers < num_devices * count; ++buffers) {
      const size_t d = buffers / count;
      const size_t i = buffers % count;
      const softtpu::Executable::Port& port = compiled.results()[i];
      output_lists[d][i] =
          new Buffer(devices[d]->memory(port.memory), port.shape, std::move(calls[d].results[i]));
    }
    for (; device_complete_events != nullptr && events < num_devices; ++events)
      device_complete_events[events] = new Event{done};
  } catch (...) {
    for (size_t n = 0; n < buffers; ++n)
      delete std::exchange(output_lists[n / count][n % count], nullptr);
    for (size_t n = 0; n < events; ++n) delete std::exchange(device_complete_events[n], nullptr);
    throw;
  }
}

// A context carries data for foreign custom calls, which a TPU does not have.
void ExecuteContext_Create::Run() { context = new char; }
void ExecuteContext_Destroy::Run() { delete static_cast<char*>(context); }

void CopyToDeviceStream_AddChunk::Run() {
  const auto size = static_cast<int64_t>(chunk->size);
  const int64_t expected = stream->data.bytes();
  const bool fits = size <= expected - stream->received;
  if (fits && size > 0) std::memcpy(stream->data.data() + stream->received, chunk->data, size);
  if (chunk->deleter != nullptr) chunk->deleter(chunk->data, chunk->deleter_arg);
  // jaxlib aborts if this call fails, so the launch takes the error instead.
  if (!fits)
    stream->filled->Finish(
        InvalidArgument("A host callback gave more than the {} bytes expected of it.", expected));
  if (fits && (stream->received += size) == expected) stream->filled->Finish();
  transfer_complete = new Event{softtpu::Event::Succeeded()};
}

void CopyToDeviceStream_Destroy::Run() {
  const std::unique_ptr<CopyToDeviceStream> owned(stream);
  if (stream == nullptr || stream->filled->IsFinished()) return;
  stream->filled->Finish(InvalidArgument("A host callback gave {} of the {} bytes expected of it.",
                                         stream->received, stream->data.bytes()));
}

void CopyToDeviceStream_TotalBytes::Run() { total_bytes = stream->data.bytes(); }
void CopyToDeviceStream_CurrentBytes::Run() { current_bytes = stream->received; }
void CopyToDeviceStream_GranuleSize::Run() { granule_size_in_bytes = 1; }

}  // namespace softtpu::pjrt
