#pragma once

#include "core/compute/torch/bridge.h"
#include "core/compute/torch/lazy_tensor.h"

#include <ATen/core/ivalue.h>

namespace tensorgraft::compute {

/// What every Datum is: a value of LibTorch, or a lazy tensor.
class TorchDatum final : public Datum {
public:
    explicit TorchDatum(LazyTensor lazy)
        : m_dtype(lazy.dtype()), m_shape(lazy.shape()), m_lazy(std::move(lazy))
    {
    }
    explicit TorchDatum(c10::IValue value) : m_value(std::move(value))
    {
        if (m_value.isTensor() && !m_value.toTensor().defined())
            m_value = {};
        if (m_value.isTensor()) {
            m_dtype = dtypeOf(m_value.toTensor().scalar_type());
            m_shape = m_value.toTensor().sizes().vec();
        } else if (m_value.isScalar()) {
            m_dtype = dtypeOf(m_value.toScalar().type());
        }
    }

    static const TorchDatum &of(const Datum &datum) { return static_cast<const TorchDatum &>(datum); }

    bool isTensor() const override { return m_lazy || m_value.isTensor(); }
    DType dtype() const override { return m_dtype; }
    const Shape &shape() const override { return m_shape; }
    std::int64_t bytesHeld() const override
    {
        const bool holds = m_value.isTensor() && m_value.toTensor().has_storage();
        return holds ? static_cast<std::int64_t>(m_value.toTensor().storage().nbytes()) : 0;
    }

    /// Null unless it is lazy.
    const LazyTensor *lazy() const { return m_lazy ? &*m_lazy : nullptr; }
    /// Reads a lazy one.
    c10::IValue value(at::Device device) const { return m_lazy ? m_lazy->whole(device) : m_value; }

private:
    DType m_dtype = DType::Opaque;
    Shape m_shape;
    c10::IValue m_value;
    std::optional<LazyTensor> m_lazy;
};

} // namespace tensorgraft::compute
