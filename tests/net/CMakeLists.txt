latchkey_add_test(net_test ONE_PROCESS SOURCES survey_test.cpp url_test.cpp)
