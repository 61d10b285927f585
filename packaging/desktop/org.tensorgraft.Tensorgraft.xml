<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-safetensors">
    <comment>safetensors checkpoint</comment>
    <icon name="org.tensorgraft.Tensorgraft"/>
    <glob pattern="*.safetensors"/>
  </mime-type>
  <mime-type type="application/x-pytorch-checkpoint">
    <comment>PyTorch checkpoint</comment>
    <icon name="org.tensorgraft.Tensorgraft"/>
    <glob pattern="*.pt"/>
    <glob pattern="*.pth"/>
    <glob pattern="*.ckpt"/>
    <glob pattern="*.pth.tar"/>
  </mime-type>
  <mime-type type="application/x-gguf">
    <comment>GGUF model</comment>
    <icon name="org.tensorgraft.Tensorgraft"/>
    <glob pattern="*.gguf"/>
    <magic><match type="string" offset="0" value="GGUF"/></magic>
  </mime-type>
  <mime-type type="application/x-onnx">
    <comment>ONNX model</comment>
    <icon name="org.tensorgraft.Tensorgraft"/>
    <glob pattern="*.onnx"/>
  </mime-type>
  <mime-type type="application/x-keras">
    <comment>Keras model</comment>
    <icon name="org.tensorgraft.Tensorgraft"/>
    <glob pattern="*.keras"/>
    <glob pattern="*.weights.h5"/>
  </mime-type>
  <mime-type type="application/x-flax-checkpoint">
    <comment>Flax checkpoint</comment>
    <icon name="org.tensorgraft.Tensorgraft"/>
    <glob pattern="flax_model.msgpack"/>
  </mime-type>
  <mime-type type="application/x-npy">
    <comment>NumPy array</comment>
    <icon name="org.tensorgraft.Tensorgraft"/>
    <glob pattern="*.npy"/>
    <magic><match type="string" offset="0" value="\x93NUMPY"/></magic>
  </mime-type>
  <mime-type type="application/x-npz">
    <comment>NumPy arrays</comment>
    <icon name="org.tensorgraft.Tensorgraft"/>
    <glob pattern="*.npz"/>
  </mime-type>
</mime-info>
