<?xml version="1.0"?>
<ruleset name="workloads">
  <!-- A workload is one file that declares what it runs. -->
  <rule ref="PSR12">
    <exclude name="PSR1.Files.SideEffects"/>
  </rule>
</ruleset>
