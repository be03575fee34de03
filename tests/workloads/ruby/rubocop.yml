AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false
Style/Documentation:
  Enabled: false
Metrics/MethodLength:
  Max: 20
