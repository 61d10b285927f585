<?xml version="1.0" encoding="UTF-8"?>
<!-- No bindings. For one of the mouse, openbox freezes the pointer at each click until it has had its turn,
     and on a busy machine xdotool's later moves then overtake the release of a drag. -->
<openbox_config xmlns="http://openbox.org/3.4/rc">
  <keyboard/>
  <mouse/>
</openbox_config>
