<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>org.tensorgraft.Tensorgraft</id>
  <name>Tensorgraft</name>
  <summary>Inspect, edit and convert neural-network checkpoints</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>GPL-3.0-or-later</project_license>
  <description>
    <p>
      Tensorgraft moves trained weights into another library's layout, another resolution or another
      architecture, and tells you about every tensor that does not fit. The work is saved as a recipe that
      you can read, and replay from the command line.
    </p>
    <p>It reads safetensors, PyTorch, NumPy, Flax, Orbax, HDF5, Keras, GGUF and ONNX files without Python.</p>
  </description>
  <launchable type="desktop-id">org.tensorgraft.Tensorgraft.desktop</launchable>
  <provides>
    <binary>tensorgraft</binary>
    <library>libtensorgraft.so.1</library>
    <mediatype>application/x-safetensors</mediatype>
    <mediatype>application/x-pytorch-checkpoint</mediatype>
    <mediatype>application/x-gguf</mediatype>
    <mediatype>application/x-onnx</mediatype>
    <mediatype>application/x-keras</mediatype>
    <mediatype>application/x-flax-checkpoint</mediatype>
    <mediatype>application/x-npy</mediatype>
    <mediatype>application/x-npz</mediatype>
    <mediatype>application/x-hdf</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
