from fedtap.cli import main

main()
