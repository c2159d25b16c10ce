// Buffers that a client fills in parts, as JAX's transfer server does.
#include "abi/pjrt/calls.h"
#include "abi/pjrt/handles.h"
#include "runtime/device/image.h"

namespace softtpu::pjrt {

struct AsyncHostToDeviceTransferManager {
  struct Slot {
    Slot(Memory* memory, const ShapeRef& shape)
        : image(shape), buffer(std::make_unique<Buffer>(memory, shape, image.contents())) {}

    IncomingImage image;
    std::unique_ptr<Buffer> buffer;  // until the client takes it
  };

  Slot& At(int index) {
    if (index < 0 || index >= std::ssize(slots))
      throw InvalidArgument("A transfer of {} buffers has no buffer {}.", slots.size(), index);
    return slots[index];
  }

  Memory* memory;
  std::deque<Slot> slots{};
};

void HostMemoryAllocator_Allocate::Run() {
  auto memory = std::make_unique<Storage>(static_cast<int64_t>(size));
  ptr = reinterpret_cast<uint8_t*>(memory->data());
  deleter = [](void* /*bytes*/, void* owner) { delete static_cast<Storage*>(owner); };
  deleter_arg = memory.release();
}

// Every address of the host is within reach already.
void Client_DmaMap::Run() {}
void Client_DmaUnmap::Run() {}

void Client_CreateBuffersForAsyncHostToDevice::Run() {
  if (device_layouts.size != 0 && device_layouts.size != shape_specs.size)
    throw InvalidArgument("{} arrays were given {} layouts.", shape_specs.size,
                          device_layouts.size);
  auto transfer =
      std::make_unique<AsyncHostToDeviceTransferManager>(AsyncHostToDeviceTransferManager{memory});
  const OpenSlice& open_slice = client->open_slice;
  for (size_t i = 0; i < shape_specs.size; ++i) {
    const ShapeSpec& spec = shape_specs.data[i];
    const ShapeRef shape =
        open_slice.ShapeOf(ToType(spec.element_type, spec.dims),
                           ToLayout(device_layouts.size > 0 ? device_layouts.data[i] : nullptr));
    open_slice.RequireRoom(memory->device->id(), memory->kind, *shape);
    transfer->slots.emplace_back(memory, shape);
  }
  transfer_manager = transfer.release();
}

void AsyncHostToDeviceTransferManager_Destroy::Run() { delete transfer_manager; }
void AsyncHostToDeviceTransferManager_Device::Run() {
  device_out = transfer_manager->memory->device;
}
void AsyncHostToDeviceTransferManager_BufferCount::Run() {
  buffer_count = transfer_manager->slots.size();
}
void AsyncHostToDeviceTransferManager_BufferSize::Run() {
  buffer_size = transfer_manager->At(buffer_index).image.bytes();
}
// It only labels a TPU's traces.
void AsyncHostToDeviceTransferManager_AddMetadata::Run() {}

void AsyncHostToDeviceTransferManager_RetrieveBuffer::Run() {
  buffer_out = transfer_manager->At(buffer_index).buffer.release();
  if (buffer_out == nullptr)
    throw InvalidArgument("Buffer {} of the transfer has been taken already.", buffer_index);
}

void AsyncHostToDeviceTransferManager_TransferData::Run() {
  transfer_manager->At(buffer_index).image.Write(data, offset, transfer_size, is_last_transfer);
  done_with_h2d_transfer = new Event{softtpu::Event::Succeeded()};
}

void AsyncHostToDeviceTransferManager_SetBufferError::Run() {
  const softtpu::Event::Outcome failure = ToOutcome(error_code, error_message);
  if (!failure) throw InvalidArgument("A failed transfer needs an error.");
  transfer_manager->At(buffer_index).image.Fail(*failure);
}

}  // namespace softtpu::pjrt
